"""From a slice's k-space to the model's input: a mask on columns, a Fourier transform, a crop."""

import functools

import numpy as np

CENTER_FRACTION, ACCELERATION, CLIP = 0.08, 4, 6


@functools.cache
def fixed_draws(count: int) -> np.ndarray:
    """The numbers behind every validation and test mask. The official targets depend on them.

    They are TensorFlow's stateless uniform for the seed (0, 0), which is Philox-4x32-10.
    """
    blocks, low = -(-count // 4), np.uint64(2**32 - 1)
    key = np.array([0xDD5B9083, 0xDF7A3EF6], np.uint64)
    words = [np.full(blocks, word, np.uint64) for word in (0, 0, 0x33DA8054, 0xFF2F51A8)]
    words[0] += np.arange(blocks, dtype=np.uint64)
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        mixed = (second >> 32) ^ words[1] ^ key[0], (first >> 32) ^ words[3] ^ key[1]
        words = [mixed[0], second & low, mixed[1], first & low]
        key = (key + np.array([0x9E3779B9, 0xBB67AE85], np.uint64)) & low
    return (np.stack(words, axis=1).ravel()[:count] % 2**23) / 2**23


def column_mask(draws: np.ndarray) -> np.ndarray:
    """Keeps the central columns, and enough others at random to make a quarter on average."""
    width = len(draws)
    central = int(CENTER_FRACTION * width)
    mask = draws < (width / ACCELERATION - central) / (width - central)
    mask[(width - central + 1) // 2 :][:central] = True
    return mask


def _central(length: int, kept: int) -> np.ndarray:
    """Where a transform has the entries that lie in the middle once it is centred."""
    return (np.arange(kept) + (length - kept) // 2 - length // 2) % length


def to_columns(kspace: np.ndarray, height: int) -> np.ndarray:
    """Does the half of the transform that no mask affects. Returns [width, height]."""
    rows = np.fft.ifft(np.fft.ifftshift(kspace, 0), axis=0, norm="ortho")
    return rows[_central(len(rows), height)].T.astype(np.complex64, order="C")


def normalise(image: np.ndarray, mean: np.float32, std: np.float32) -> np.ndarray:
    result = image - mean
    result /= std
    return result.clip(-CLIP, CLIP, out=result)


def undersample(
    columns: np.ndarray, draws: np.ndarray, width: int
) -> tuple[np.ndarray, np.float32, np.float32]:
    """Returns the normalised input, with the mean and the deviation that it had."""
    kept = np.flatnonzero(column_mask(draws))
    masked: np.ndarray = np.zeros((columns.shape[1], len(columns)), np.complex64)
    masked[:, kept] = columns[kept].T
    # Centring the input would change only the phase, which is dropped.
    magnitude = np.abs(np.fft.ifft(masked, norm="ortho", out=masked))
    image = magnitude.take(_central(len(columns), width), axis=1)
    # The deviation of a blank slice is 0, and would make the whole batch's loss NaN.
    mean, std = image.mean(), image.std() or np.float32(1)
    return normalise(image, mean, std), mean, std
