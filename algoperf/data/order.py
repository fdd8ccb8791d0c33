"""Orders in which examples are read, each computed whole so that any position can be looked up."""

import functools

import numpy as np


def buffer_shuffle(count: int, buffer_size: int, rng: np.random.Generator) -> np.ndarray:
    """Returns the order in which a shuffle buffer emits 0, 1, ..., count - 1.

    Each draw emits a random slot and refills it with the next example. So a draw emits what the
    previous draw of its slot put there, and one sort by slot finds all of those.
    """
    size = min(buffer_size, count)
    draws = rng.integers(size, size=count - size)
    # The first fill of each slot, the draws, and the final draining of each slot.
    slots = np.concatenate([np.arange(size), draws, rng.permutation(size)])
    by_slot = np.argsort(slots.astype(np.min_scalar_type(size)), kind="stable")
    previous = np.empty_like(by_slot)
    previous[by_slot[1:]] = by_slot[:-1]
    return previous[size:]


class Epochs:
    """Passes over `count` examples without end, each through a shuffle buffer."""

    def __init__(self, count: int, buffer_size: int, seed: int) -> None:
        self._count = count
        self._epoch = functools.lru_cache(maxsize=2)(
            lambda index: buffer_shuffle(count, buffer_size, np.random.default_rng([seed, index]))
        )

    def take(self, start: int, count: int) -> np.ndarray:
        """Returns the examples at `count` positions from `start`."""
        parts, stop = [], start + count
        for index in range(start // self._count, -(-stop // self._count)):
            first = index * self._count
            parts.append(self._epoch(index)[max(start - first, 0) : stop - first])
        return np.concatenate(parts)


def uniforms(seed: int, start: int, count: int, per_row: int) -> np.ndarray:
    """Returns random numbers in [0, 1) for `count` rows. A row's depend only on its position."""
    blocks = -(-per_row // 4)  # Philox gives four numbers for each value of its counter.
    generator = np.random.Generator(np.random.Philox(key=seed, counter=start * blocks))
    return generator.random((count, 4 * blocks))[:, :per_row]
