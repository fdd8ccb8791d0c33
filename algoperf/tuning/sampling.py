"""Deals out the points of a search space, and the seeds, to studies and trials."""

import itertools
from collections.abc import Iterator

import numpy as np

from algoperf.tuning.search_space import Choices, Point, Range, SearchSpace

FIRST_HALTON_INDEX = 101
PRIMES_BELOW = 997
POINTS, TRIAL = range(2)  # Keeps the uses of one seed apart.


def _bases(count: int) -> list[int]:
    """The largest primes below 997, as in the official sampler, and larger ones if need be."""
    primes: Iterator[int] = (n for n in itertools.count(2) if all(n % d for d in range(2, n)))
    small = list(itertools.takewhile(lambda prime: prime < PRIMES_BELOW, primes))
    return (small + list(itertools.islice(primes, max(0, count - len(small)))))[::-1][:count][::-1]


def halton(dimensions: int, start: int, count: int) -> np.ndarray:
    """Returns [count, dimensions] points of the official scrambled Halton sequence."""
    points = np.zeros((count, dimensions))
    for axis, base in enumerate(_bases(dimensions)):
        rng = np.random.RandomState(base)
        digits = np.concatenate([[0], 1 + rng.permutation(base - 1)])
        indices, unit = FIRST_HALTON_INDEX + np.arange(start, start + count), 1.0
        while indices.any():
            unit /= base
            points[:, axis] += digits[indices % base] * unit
            indices //= base
        points[:, axis] = (points[:, axis] + rng.uniform()) % 1
    return points


def deal_points(
    space: SearchSpace, trials: int, seed: int, study: int, studies: int
) -> list[Point]:
    """Returns one study's points. With one seed, no two studies share a quasirandom point."""
    if isinstance(space, list):
        drawn = np.random.default_rng(_entropy(seed, POINTS, study)).permutation(len(space))
        return [space[index] for index in sorted(drawn[:trials])]
    # The rules deal `studies` hands. Further studies get theirs from further decks.
    deck, hand = divmod(study, studies)
    cards = halton(len(space), deck * studies * trials, studies * trials)
    shuffled = np.random.default_rng(_entropy(seed, POINTS, deck)).permutation(cards)
    return [_point_at(space, card) for card in shuffled[hand * trials : (hand + 1) * trials]]


def spread_points(space: SearchSpace, trials: int, seed: int, search: int) -> list[Point]:
    """A Latin hypercube: with each range cut into `trials` parts, every part is tried once.

    Below several hundred points, the official sequence is no more even than chance.
    """
    if isinstance(space, list):
        return space[:trials]
    rng = np.random.default_rng(_entropy(seed, POINTS, search))
    parts = rng.permuted(np.indices((trials, len(space)))[0], axis=0)
    return [_point_at(space, card) for card in (parts + rng.random(parts.shape)) / trials]


def _point_at(space: dict[str, Range | Choices], card: np.ndarray) -> Point:
    return {name: space[name].at(float(u)) for name, u in zip(space, card, strict=True)}


def trial_seed(seed: int, study: int, trial: int) -> int:
    return int(np.random.SeedSequence(_entropy(seed, TRIAL, study, trial)).generate_state(1)[0])


def _entropy(seed: int, *uses: int) -> list[int]:
    return [seed % 2**64, *uses]  # Official runs have negative seeds.
