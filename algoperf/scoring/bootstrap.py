"""How much of a difference between scores is the luck of the studies.

Each submission's studies on each workload are drawn again with replacement, and the whole
leaderboard is scored anew. The workloads are the benchmark, so they are not drawn again.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from algoperf.scoring import profiles
from algoperf.scoring.leaderboard import Leaderboard

RESAMPLES = 2000
CONFIDENCE = 0.95
# With two studies each, equal optimizers would be told apart one time in three.
LEAST_STUDIES = 3


@dataclasses.dataclass(frozen=True)
class Bootstrap:
    scores: Mapping[str, np.ndarray]  # Of the submissions that have enough studies.

    def interval(self, submission: str) -> tuple[float, float] | None:
        return _central(self.scores[submission]) if submission in self.scores else None

    def lead(self, first: str, second: str) -> tuple[float, float] | None:
        """The interval of the first's score minus the second's."""
        if first not in self.scores or second not in self.scores:
            return None
        return _central(self.scores[first] - self.scores[second])

    def can_tell_apart(self, first: str, second: str) -> bool:
        lead = self.lead(first, second)
        return lead is not None and not lead[0] <= 0 <= lead[1]


def _central(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def bootstrap(board: Leaderboard, seed: int = 0) -> Bootstrap:
    if not board.scores:
        return Bootstrap({})
    rng, too_few = np.random.default_rng(seed), set()
    times = np.full((RESAMPLES, *board.times.shape), np.nan)
    for row, submission in enumerate(board.submissions):
        for column, workload in enumerate(board.columns):
            if (entry := board.entries.get((submission, workload))) and entry.chosen:
                studies = [run.time for run in entry.chosen]
                drawn = rng.choice(studies, size=(RESAMPLES, len(studies)))
                times[:, row, column] = np.median(drawn, axis=1)
                if len(studies) < LEAST_STUDIES:
                    too_few.add(submission)
    scores = zip(board.submissions, profiles.scores(board.ratios_of(times)).T, strict=True)
    return Bootstrap({name: samples for name, samples in scores if name not in too_few})
