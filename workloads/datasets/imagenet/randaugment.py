"""RandAugment (Cubuk et al. 2020) on bytes: two of 16 operations, at a fixed strength.

Each operation takes an image and two random numbers. Lengths are those for 224 pixels, and shrink
with the image.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

COUNT, DRAWS = 2, 6
GREY, STRENGTH = 128, 1.9
LEVELS = np.arange(256)
BLUR = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
Operation = Callable[[np.ndarray, float, float], np.ndarray]


def _sign(u: float) -> int:
    return 1 if u < 0.5 else -1


def _warp(image: np.ndarray, matrix: list[list[float]]) -> np.ndarray:
    """`matrix` maps an output pixel's (x, y, 1) to the place that it reads."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    size = image.shape[1], image.shape[0]
    return cv2.warpAffine(
        image, np.array(matrix, float), size, flags=flags, borderValue=(GREY,) * 3
    )


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Takes 256 new values, or that many for each channel. They are clipped and truncated."""
    return cv2.LUT(image, table.clip(0, 255).astype(np.uint8, order="C").reshape(256, 1, -1))


def _away_from(base: np.ndarray, image: np.ndarray) -> np.ndarray:
    # OpenCV rounds, so almost a half is taken off to truncate.
    return cv2.addWeighted(image, STRENGTH, base, 1 - STRENGTH, -0.45)


def _histograms(image: np.ndarray) -> np.ndarray:
    counts = [cv2.calcHist([image], [channel], None, [256], [0, 256]) for channel in range(3)]
    return np.stack([each.ravel() for each in counts], axis=1).astype(int)


def _extremes(histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (histograms > 0).argmax(0), 255 - (histograms[::-1] > 0).argmax(0)


def rotate(image: np.ndarray, u: float, v: float) -> np.ndarray:
    cos, sin, mid = math.cos(math.pi / 6), _sign(u) * math.sin(math.pi / 6), (len(image) - 1) / 2
    return _warp(image, [[cos, -sin, mid * (1 - cos + sin)], [sin, cos, mid * (1 - cos - sin)]])


def shear_x(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _warp(image, [[1, 0.3 * _sign(u), 0], [0, 1, 0]])


def shear_y(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _warp(image, [[1, 0, 0], [0.3 * _sign(u), 1, 0]])


def translate_x(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _warp(image, [[1, 0, _sign(u) * (100 * len(image) // 224)], [0, 1, 0]])


def translate_y(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _warp(image, [[1, 0, 0], [0, 1, _sign(u) * (100 * len(image) // 224)]])


def brightness(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _look_up(image, STRENGTH * LEVELS)


def color(image: np.ndarray, u: float, v: float) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return _away_from(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), image)


def sharpness(image: np.ndarray, u: float, v: float) -> np.ndarray:
    blurred = image.copy()
    blurred[1:-1, 1:-1] = cv2.filter2D(image, -1, BLUR)[1:-1, 1:-1]
    return _away_from(blurred, image)


def contrast(image: np.ndarray, u: float, v: float) -> np.ndarray:
    grey = round(cv2.mean(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))[0])
    return _look_up(image, grey + STRENGTH * (LEVELS - grey))


def solarize(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return image  # At this strength the threshold is 256, which no byte reaches.


def solarize_add(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return _look_up(image, LEVELS + 110 * (LEVELS < 128))


def invert(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return 255 - image


def posterize(image: np.ndarray, u: float, v: float) -> np.ndarray:
    return image & 0xF0


def auto_contrast(image: np.ndarray, u: float, v: float) -> np.ndarray:
    (low, high), levels = _extremes(_histograms(image)), LEVELS[:, None]
    stretched = (levels - low) * 255 // np.maximum(high - low, 1)
    return _look_up(image, np.where(high > low, stretched, levels))


def equalize(image: np.ndarray, u: float, v: float) -> np.ndarray:
    counts = _histograms(image)
    step = (counts.sum(0) - counts[_extremes(counts)[1], range(3)]) // 255
    levelled = (counts.cumsum(0) - counts + step // 2) // np.maximum(step, 1)
    return _look_up(image, np.where(step > 0, levelled, LEVELS[:, None]))


def cutout(image: np.ndarray, u: float, v: float) -> np.ndarray:
    half, image = 40 * len(image) // 224, image.copy()
    top, left = (max(0, int(at * len(image)) - half) for at in (u, v))
    image[top : top + 2 * half + 1, left : left + 2 * half + 1] = GREY
    return image


OPERATIONS: list[Operation] = [
    rotate, shear_x, shear_y, translate_x, translate_y, brightness, color, sharpness, contrast,
    solarize, solarize_add, invert, posterize, auto_contrast, equalize, cutout,
]  # fmt: skip


def randaugment(image: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Takes a square image and `DRAWS` random numbers."""
    for choice, u, v in draws.reshape(COUNT, 3).tolist():
        image = OPERATIONS[int(choice * len(OPERATIONS))](image, u, v)
    return image
