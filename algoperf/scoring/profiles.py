"""Performance profiles and benchmark scores (Dahl et al., arXiv 2306.07179).

Times are arrays [..., submission, workload], infinite for a miss and NaN where nothing was run.
The leading axes let the bootstrap score thousands of leaderboards at once.
"""

from collections.abc import Sequence

import numpy as np

MAX_RATIO = 4
# The rules integrate exactly. The published digits come from trapezoids between these points.
TAUS = np.linspace(1, MAX_RATIO, 100)


def counted_times(times: np.ndarray, held_out: Sequence[tuple[int, int]]) -> np.ndarray:
    """Keeps the times that earn points. `held_out` pairs a variant's column with its base's."""
    times = np.where(np.isnan(times), np.inf, times)
    for variant, base in held_out:
        times[..., variant][np.isinf(times[..., base])] = np.inf
    times[times > MAX_RATIO * times.min(axis=-2, keepdims=True)] = np.inf
    for variant, base in held_out:
        times[..., base][np.isinf(times[..., variant])] = np.inf
    return times


def ratios(times: np.ndarray) -> np.ndarray:
    """Each counted time over the least on its workload."""
    least = times.min(axis=-2, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.isinf(times), np.inf, np.where(times == least, 1, times / least))


def profiles(ratios: np.ndarray) -> np.ndarray:
    """For each of `TAUS`, the share of workloads with a ratio of at most that."""
    return np.asarray((ratios[..., None] <= TAUS).mean(axis=-2))


def scores(ratios: np.ndarray) -> np.ndarray:
    """The area under each profile, scaled to at most 1.

    A workload's share of the profile is a step, so its area depends only on the first of `TAUS`
    that it is under: whole intervals from there on, and half of the one before.
    """
    intervals, first = len(TAUS) - 1, np.searchsorted(TAUS, ratios)
    return np.asarray(np.clip(intervals - first + 0.5, 0, intervals).mean(axis=-1) / intervals)
