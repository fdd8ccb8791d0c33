"""The random crop for training and the central one for evaluation."""

import math

import cv2
import numpy as np
from PIL import Image

from workloads.datasets.images.files import decode

AREAS, RATIOS, TRIES = (0.08, 1.0), (3 / 4, 4 / 3), 10
DRAWS = 2 * TRIES + 2  # The random numbers that one box takes.
CENTRAL_SHARE = 224 / 256
BASELINE_FRAME, BLOCK_ROWS = 0xC0, 16

cv2.setNumThreads(0)  # Images are worked on side by side, each in one thread.


def random_boxes(sizes: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Returns (left, top, right, bottom) for each (width, height), as torchvision draws them.

    The area is uniform and the ratio log-uniform. If no try fits, it takes the largest central box.
    """
    area = sizes.prod(1, keepdims=True) * (AREAS[0] + (AREAS[1] - AREAS[0]) * draws[:, :TRIES])
    ratio = RATIOS[0] * (RATIOS[1] / RATIOS[0]) ** draws[:, TRIES : 2 * TRIES]
    tries = np.sqrt(np.stack([area * ratio, area / ratio], axis=-1)).round()
    fits = ((tries > 0) & (tries <= sizes[:, None])).all(-1)
    largest = np.minimum(sizes, (sizes[:, ::-1] * RATIOS[1]).round())
    has_fit = fits.any(1, keepdims=True)
    box = np.where(has_fit, tries[np.arange(len(sizes)), fits.argmax(1)], largest)
    corner = np.where(has_fit, draws[:, -2:] * (sizes - box + 1), (sizes - box) / 2).astype(int)
    return np.hstack([corner, corner + box.astype(int)])


def cut_below(data: bytes, rows: int) -> bytes:
    """Makes a baseline JPEG claim fewer rows, so that the decoder stops once it has these."""
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while data[at : at + 1] == b"\xff" and data[at + 1] not in (BASELINE_FRAME, 0xDA, 0xFF):
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    # A pixel's colour is interpolated from the rows around it, hence the margin.
    height, needed = int.from_bytes(data[at + 5 : at + 7]), rows + BLOCK_ROWS
    if data[at : at + 2] != bytes([0xFF, BASELINE_FRAME]) or needed >= height:
        return data
    return data[: at + 5] + needed.to_bytes(2) + data[at + 7 :]


def _smoothing(shrink: float) -> np.ndarray:
    """The kernel that widens plain bilinear sampling to the variance of an antialiased one."""
    variance = max(shrink**2 - 1, 0) / 6
    if variance <= 0.5:
        return np.array([variance / 2, 1 - variance, variance / 2], np.float32)
    return cv2.getGaussianKernel(2 * math.ceil(shrink) + 1, variance**0.5, cv2.CV_32F)


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """Close to Pillow's antialiased bilinear filter, and several times faster."""
    height, width = image.shape[:2]
    if max(height, width) > size:
        kernels = _smoothing(width / size), _smoothing(height / size)
        image = cv2.sepFilter2D(image, -1, *kernels, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR)


def training_crop(data: bytes, box: list[int], size: int) -> np.ndarray:
    left, top, right, bottom = box
    return resize(
        np.asarray(decode(cut_below(data, bottom)).crop((left, top, right, bottom))), size
    )


def central_crop(image: Image.Image, size: int) -> np.ndarray:
    """The shorter side is resized to 256 and the central 224 are taken, or in that proportion."""
    short = round(size / CENTRAL_SHARE)
    scaled = [int(short * side / min(image.size)) for side in image.size]
    corner = [round((side - size) / 2) for side in scaled]
    box = np.array([corner, np.add(corner, size)]) * image.size / scaled
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, tuple(box.ravel())))
