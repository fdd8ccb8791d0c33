"""Scores submissions against each other."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from algoperf.scoring import profiles
from algoperf.scoring.comparable import require_one_optimizer_each
from algoperf.scoring.rules import Choices, Rules, find_rules
from algoperf.scoring.targets import base_of
from algoperf.scoring.times import Entry, Run, gather
from algoperf.scoring.trials import Logs


@dataclasses.dataclass(frozen=True, eq=False)
class Leaderboard:
    """Arrays have a row for each of `submissions`, and a column for each of `columns`."""

    rules: Rules
    submissions: Sequence[str]  # The best first.
    entries: Mapping[tuple[str, str], Entry]  # By submission and workload.
    skipped: Sequence[Path]

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.rules.suite.scored, *self.rules.suite.held_out

    @property
    def workloads(self) -> list[str]:
        """All that were run, scored or not."""
        return sorted({workload for _, workload in self.entries})

    @functools.cached_property
    def runs(self) -> dict[str, list[Run]]:
        """By submission."""
        runs: dict[str, list[Run]] = {name: [] for name in self.submissions}
        for (submission, _), entry in self.entries.items():
            runs[submission] += entry.runs
        return runs

    def time(self, submission: str, workload: str) -> float:
        """The median over studies: infinite for a miss, NaN if it was not run."""
        entry = self.entries.get((submission, workload))
        return entry.time if entry else math.nan

    @functools.cached_property
    def times(self) -> np.ndarray:
        return np.array([[self.time(s, w) for w in self.columns] for s in self.submissions])

    def ratios_of(self, times: np.ndarray) -> np.ndarray:
        """Keeps the scored columns. A time that the rules void has an infinite ratio."""
        suite, column = self.rules.suite, self.columns.index
        held_out = [(column(variant), column(base_of(variant))) for variant in suite.held_out]
        return profiles.ratios(profiles.counted_times(times, held_out)[..., : len(suite.scored)])

    @functools.cached_property
    def ratios(self) -> np.ndarray:
        return self.ratios_of(self.times)

    @functools.cached_property
    def scores(self) -> dict[str, float]:
        """Empty if no workload has a target."""
        if not self.rules.suite.scored:
            return {}
        return dict(zip(self.submissions, profiles.scores(self.ratios).tolist(), strict=True))


def score(logs: Logs, choices: Choices | None = None) -> Leaderboard:
    require_one_optimizer_each(logs.trials)
    rules = find_rules(logs.trials, choices or Choices())
    names = sorted({trial.place.submission for trial in logs.trials})
    board = Leaderboard(rules, names, gather(logs.trials, rules), logs.skipped)
    ranked = sorted(names, key=lambda name: -board.scores.get(name, 0))
    return dataclasses.replace(board, submissions=ranked)
