"""Where the logs fall short of what the rules ask for."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from algoperf.errors import InputError
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.rules import Rules
from algoperf.scoring.times import Entry
from algoperf.workload.flavors import TRIALS_PER_STUDY

DOUBTFUL_MISSES = {
    "failed": "failed",
    "unfinished": "did not run to the end of the budget",
    "not evaluated": "logged no evaluation",
    "over budget": "reached the target only after the budget",
}
MOST_NAMED = 3  # The summary files have every trial's verdict.


class Gap(NamedTuple):
    submission: str
    workload: str
    what: str
    is_count: bool  # Too many or too few of something, which is what strict scoring refuses.

    def __str__(self) -> str:
        return f"{self.submission}, {self.workload}: {self.what}"


def find_gaps(board: Leaderboard) -> list[Gap]:
    gaps = []
    for submission in board.submissions:
        for workload in sorted(board.columns):
            entry = board.entries.get((submission, workload))
            counts = _wrong_counts(entry, board.rules) if entry else ["not run"]
            gaps += [Gap(submission, workload, what, True) for what in counts]
            trials = _doubtful_misses(entry, board.rules) if entry else []
            gaps += [Gap(submission, workload, what, False) for what in trials]
    return gaps


def require_complete(gaps: list[Gap]) -> None:
    if counts := [gap for gap in gaps if gap.is_count]:
        others = f", and {len(counts) - 1} more" if len(counts) > 1 else ""
        raise InputError(
            f"--strict: the logs have gaps ({counts[0]}{others}). Without it, they are all listed."
        )


def _wrong_counts(entry: Entry, rules: Rules) -> Iterator[str]:
    if len(entry.studies) != rules.flavor.studies:
        yield f"{_count(len(entry.studies), 'study', 'studies')}, not {rules.flavor.studies}"
    wanted = 1 if rules.self_tuning else TRIALS_PER_STUDY
    studies_by_count = collections.defaultdict(list)
    for study, runs in entry.studies.items():
        if len(runs) != wanted:
            studies_by_count[len(runs)].append(study)
    for count, studies in studies_by_count.items():
        yield f"{_count(count, 'trial', 'trials')}, not {wanted}, in {', '.join(studies)}"


def _doubtful_misses(entry: Entry, rules: Rules) -> Iterator[str]:
    causes = dict(DOUBTFUL_MISSES)
    if (rules.unit == "seconds") != (rules.budget_unit == "seconds"):
        causes["beaten"] = f"stopped once beaten in {rules.budget_unit}, not in {rules.unit}"
    trials = collections.defaultdict(list)
    for run in entry.runs:
        if run.verdict in causes:
            trials[causes[run.verdict]].append(run.trial.place.name)
    for cause, names in trials.items():
        named = ", ".join(names[:MOST_NAMED] + ["..."] * (len(names) > MOST_NAMED))
        yield f"no hit for {_count(len(names), 'trial', 'trials')} that {cause} ({named})"


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
