"""Generated photographs: one patterned object before a cluttered background.

A class is a shape, a pattern and a hue. Place, size, tilt, lighting and clutter vary and say
nothing about it, and the hues overlap, which sets a floor under the error. Some classes are rare,
and a few labels are wrong.
"""

import numpy as np

SHAPES, PATTERNS, HUES = 2, 4, 3
CLASSES = SHAPES * PATTERNS * HUES
WRONG_LABELS = 0.02


def _colour(hue: float, saturation: float) -> np.ndarray:
    return 0.5 + 0.5 * saturation * np.cos(2 * np.pi * (hue - np.arange(3) / 3))


def _background(rng: np.random.Generator, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    image = np.broadcast_to(_colour(rng.random(), 0.2) * rng.uniform(0.4, 1.2), (*x.shape, 3))
    for _ in range(4):
        (cx, cy), radius = rng.uniform(-1, 1, 2), rng.uniform(0.1, 0.5)
        blob = np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / radius**2)[..., None]
        image = image + blob * (_colour(rng.random(), 0.6) - image)
    return image


def draw(rng: np.random.Generator, label: int, height: int, width: int) -> np.ndarray:
    """Returns [height, width, 3] bytes. A mirror image is of the same class."""
    pattern, hue, shape = label % PATTERNS, label // PATTERNS % HUES, label // (PATTERNS * HUES)
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    (cx, cy), size, tilt = rng.uniform(-0.2, 0.2, 2), rng.uniform(0.55, 0.85), rng.normal(0, 0.2)
    u = ((x - cx) * np.cos(tilt) + (y - cy) * np.sin(tilt)) / size
    v = ((y - cy) * np.cos(tilt) - (x - cx) * np.sin(tilt)) / size
    radius, pitch = np.hypot(u, v), rng.uniform(6.5, 9.5)
    outline = radius if shape == 0 else np.maximum(v * 1.3, abs(u) * 1.3 - v * 0.75)
    across, down = np.cos(pitch * np.stack([u, v]) + rng.uniform(0, 7, (2, 1, 1)))
    texture = (across, down, 1.5 * across * down, np.cos(pitch * radius))[pattern]
    paint = _colour(hue / HUES + rng.normal(0, 0.07), rng.uniform(0.5, 1))
    paint = paint * (1 + rng.uniform(0.5, 0.9) * texture[..., None])
    inside, image = np.clip((1 - outline) * 12, 0, 1)[..., None], _background(rng, x, y)
    image = (image + inside * (paint - image)) * rng.uniform(0.7, 1.2)
    return (255 * np.clip(image + rng.normal(0, 0.04, image.shape), 0, 1)).astype(np.uint8)


def labels(rng: np.random.Generator, count: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns what each image shows, and its label. Every class has one, and Zipf's law holds."""
    odds = 1 / np.sqrt(1 + np.arange(classes) * 7 % classes)
    shown = rng.choice(classes, count, p=odds / odds.sum())
    given = np.where(rng.random(count) < WRONG_LABELS, rng.integers(classes, size=count), shown)
    shown[:classes] = given[:classes] = np.arange(classes)[:count]
    return shown, given
