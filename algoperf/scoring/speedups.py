"""How much faster than a baseline each submission is, as a geometric mean over workloads."""

import dataclasses
import math

import numpy as np

from algoperf.errors import unknown
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.targets import base_of
from algoperf.scoring.times import Run, progress
from algoperf.workload.flavors import V0_5

USUAL_BASELINES = ("baseline", "nadamw")


@dataclasses.dataclass(frozen=True)
class Speedups:
    baseline: str
    time_ratios: dict[str, float]  # Below 1 is faster. NaN for one that lacks a workload.

    def speedup(self, submission: str) -> float:
        ratio = self.time_ratios[submission]
        return 1 / ratio if ratio else math.inf


def find_speedups(board: Leaderboard, baseline: str | None = None) -> Speedups | None:
    """Returns None if there is nothing to compare with."""
    baseline = baseline or next((n for n in USUAL_BASELINES if n in board.submissions), None)
    if baseline and baseline not in board.submissions:
        raise unknown("baseline", baseline, board.submissions)
    workloads = [name for name in board.rules.suite.scored if name in board.workloads]
    if not baseline or not workloads:
        return None
    times = np.array([[board.time(s, w) for w in workloads] for s in board.submissions])
    times = np.where(np.isinf(times), [_time_of_a_miss(board, w) for w in workloads], times)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.exp(np.log(times / times[board.submissions.index(baseline)]).mean(axis=1))
    return Speedups(baseline, dict(zip(board.submissions, means.tolist(), strict=True)))


def _time_of_a_miss(board: Leaderboard, workload: str) -> float:
    """Just over the budget, or, where that is in another unit, just over the longest trial."""
    rules = board.rules
    # The published figures of every version were worked out with v0.5's budgets.
    if rules.as_published and base_of(workload) in V0_5.budgets and rules.scale == "full":
        rules = dataclasses.replace(rules, flavor=V0_5)

    def limit(run: Run) -> float:
        budget = rules.budget(run.trial)
        if math.isinf(budget) or (rules.unit == "seconds") != (rules.budget_unit == "seconds"):
            return float(progress(run.trial, rules.unit).max(initial=0))
        return budget * ((run.trial.setup.batch_size or 0) if rules.unit == "examples" else 1)

    entries = (board.entries.get((name, workload)) for name in board.submissions)
    return max(limit(run) for entry in entries if entry for run in entry.runs) + 1
