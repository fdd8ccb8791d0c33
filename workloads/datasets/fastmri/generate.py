"""Generated volumes: a limb of nested tissues, with noise that no model can remove.

Neighbouring slices are alike, and volumes differ in brightness by orders of magnitude.
"""

from pathlib import Path

import h5py
import numpy as np

VERSION = 1
SLICES = 8
VOLUMES = {"mini": {"train": 128, "val": 24}, "full": {"train": 4, "val": 2}}
EXAMPLES = {"train": 128 * SLICES, "validation": 12 * SLICES, "test": 12 * SLICES}
# The target's side, k-space's height, and its possible widths.
SIZES = {"mini": (32, 64, (50, 52)), "full": (320, 640, (368, 372))}
TISSUES = np.array([0.15, 0.4, 0.7, 1.0])
NOISE = 0.03


def _volume(rng: np.random.Generator, side: int, height: int, width: int) -> np.ndarray:
    depth = np.linspace(-1, 1, SLICES)[:, None, None]
    y, x = np.meshgrid(
        *((np.arange(n) - n // 2) * 2 / side for n in (height, width)), indexing="ij"
    )

    def ellipse(spread: float, smallest: float, largest: float) -> np.ndarray:
        centre, drift = rng.uniform(-spread, spread, (2, 2))
        dx, dy = x - centre[0] - drift[0] * depth / 2, y - centre[1] - drift[1] * depth / 2
        angle, (a, b) = rng.uniform(0, np.pi), rng.uniform(smallest, largest, 2)
        u, v = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
        return np.clip((1 - np.hypot(u / a, v / b)) * min(a, b) * side / 2 + 0.5, 0, 1)

    limb, image = ellipse(0.1, 0.75, 1.0), TISSUES[1]
    for _ in range(6):
        image = image + ellipse(0.6, 0.1, 0.5) * (rng.choice(TISSUES) - image)
    shading, phase = (rng.normal(0, 0.15) * x + rng.normal(0, 0.15) * y for _ in range(2))
    noise = rng.normal(0, NOISE, (2, *limb.shape))
    signal = limb * image * np.exp(shading + 2j * phase) + noise[0] + 1j * noise[1]
    return signal * 10 ** rng.uniform(-4.5, -3)


def generate(folder: Path, scale: str) -> None:
    rng, (side, height, widths) = np.random.default_rng(0), SIZES[scale]
    for split, count in VOLUMES[scale].items():
        (folder / f"singlecoil_{split}").mkdir()
        for index in range(count):
            width = int(rng.choice(widths))
            image = _volume(rng, side, height, width)
            spectra = np.fft.fft2(np.fft.ifftshift(image, (1, 2)), norm="ortho")
            targets = abs(image)[:, (height - side) // 2 :, (width - side) // 2 :][:, :side, :side]
            with h5py.File(folder / f"singlecoil_{split}" / f"file{index:07}.h5", "w") as file:
                file["kspace"] = np.fft.fftshift(spectra, (1, 2)).astype(np.complex64)
                file["reconstruction_esc"] = targets.astype(np.float32)
                file.attrs["max"] = targets.max()
