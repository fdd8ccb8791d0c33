"""Times to target: of a trial, of a study, and of a submission on a workload.

A "time" is in the rules' unit, so it may be steps or examples. A miss takes infinitely long.
"""

import collections
import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from algoperf.scoring.rules import Rules
from algoperf.scoring.targets import Target
from algoperf.scoring.trials import Trial


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A trial, judged."""

    trial: Trial
    target: Target
    verdict: str
    hit: int | None  # The evaluation that reached the target, if it counts.
    best: int | None  # The evaluation with the best value.
    time: float

    @property
    def best_value(self) -> float:
        return math.nan if self.best is None else float(self.trial.curve.values[self.best])

    @property
    def shortfall(self) -> float:
        """How far the best value fell short, as a share of the target."""
        if self.best is None or self.target.value is None:
            return math.inf
        distance = self.target.sign * (self.target.value - self.best_value)
        return max(0.0, distance) / (abs(self.target.value) or 1)

    @property
    def rank(self) -> tuple[float, float]:
        """Hits by their time, then misses by how close they came."""
        if self.target.value is None and self.best is not None:
            return self.time, -self.target.sign * self.best_value
        return self.time, self.shortfall


@dataclasses.dataclass(frozen=True)
class Entry:
    """What one submission did on one workload."""

    studies: Mapping[str, Sequence[Run]]
    chosen: Sequence[Run]  # Each study's best trial, the best of them first.

    @property
    def runs(self) -> list[Run]:
        return [run for study in self.studies.values() for run in study]

    @property
    def time(self) -> float:
        return statistics.median(run.time for run in self.chosen) if self.chosen else math.nan

    @property
    def median_run(self) -> Run:
        """Of an even count the slower of the middle two, which is a miss if the median is."""
        return self.chosen[len(self.chosen) // 2]


def progress(trial: Trial, unit: str) -> np.ndarray:
    """How far the trial had come at each evaluation."""
    if unit == "seconds":
        return trial.curve.seconds
    return trial.curve.steps * ((trial.setup.batch_size or math.nan) if unit == "examples" else 1)


def judge(trial: Trial, rules: Rules) -> Run:
    target, values = rules.suite.targets[trial.place.workload], trial.curve.values
    hit = target.first_hit(values)
    if trial.status == "failed":
        verdict = "failed"
    elif hit is None:
        verdict = _why_no_hit(trial, target)
    else:
        is_late = progress(trial, rules.budget_unit)[hit] > rules.budget(trial)
        verdict = "over budget" if is_late else "reached"
    hit = hit if verdict == "reached" else None
    time = math.inf if hit is None else float(progress(trial, rules.unit)[hit])
    return Run(trial, target, verdict, hit, target.best(values), time)


def _why_no_hit(trial: Trial, target: Target) -> str:
    if trial.status == "diverged":
        return "diverged"
    if trial.stopped_by == "beaten":
        return "beaten"
    if not len(trial.curve.values):
        return "not evaluated"
    if target.value is None:
        return "no target"
    # A trial that stopped at its own target has not tried for a harder one.
    was_cut_short = trial.is_ours and trial.stopped_by not in ("budget", "submission")
    return "unfinished" if was_cut_short else "missed"


def gather(trials: Iterable[Trial], rules: Rules) -> dict[tuple[str, str], Entry]:
    """Returns the entries by submission and workload."""
    grouped: dict[tuple[str, str], dict[str, list[Run]]] = collections.defaultdict(dict)
    for trial in trials:
        studies = grouped[trial.place.submission, trial.place.workload]
        studies.setdefault(trial.place.study, []).append(judge(trial, rules))
    return {
        key: Entry(studies, _choose(studies.values(), rules)) for key, studies in grouped.items()
    }


def _choose(studies: Iterable[Sequence[Run]], rules: Rules) -> list[Run]:
    if rules.as_published:
        # The official scorer sees only trials with evaluations, and takes the hit after the fewest.
        seen = ([run for run in runs if len(run.trial.curve.values)] for runs in studies)
        chosen = [min(runs, key=_fewest_evaluations) for runs in seen if runs]
    else:
        chosen = [min(runs, key=lambda run: run.rank) for runs in studies]
    return sorted(chosen, key=lambda run: run.rank)


def _fewest_evaluations(run: Run) -> tuple[float, ...]:
    return math.inf if run.hit is None else run.hit, *run.rank
