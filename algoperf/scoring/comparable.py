"""Refuses to compare trials that did not solve the same problem."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from algoperf.errors import InputError
from algoperf.scoring.trials import Trial

T = TypeVar("T")
APART = "Score them apart, or leave some out with --exclude_submissions."


def by_workload(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups = collections.defaultdict(list)
    for trial in trials:
        groups[trial.place.workload].append(trial)
    return dict(sorted(groups.items()))


def shared(
    trials: Iterable[Trial], what: str, value_of: Callable[[Trial], T | None], fix: str = APART
) -> T | None:
    """Returns the one value that the trials have, leaving aside those that record none."""
    first: dict[T, Trial] = {}
    for trial in trials:
        if (value := value_of(trial)) is not None:
            first.setdefault(value, trial)
        if len(first) > 1:
            one, other = (f"{each.place.folder} has {value}" for value, each in first.items())
            raise InputError(f"cannot mix {what}: {one}, and {other}. {fix}")
    return next(iter(first), None)


def require_one_problem(trials: Sequence[Trial], fix: str = APART) -> None:
    """Takes the trials of one workload."""
    shared(trials, "scales", lambda trial: trial.problem.scale, fix)
    shared(trials, "flavors", lambda trial: trial.problem.flavor, fix)
    shared(trials, "data", lambda trial: trial.problem.data_origin, fix)
    shared(trials, "data", lambda trial: trial.problem.data_fingerprint, fix)
    shared(trials, "targets", lambda trial: trial.problem.target, fix)
    shared(trials, "overrides", lambda trial: " ".join(trial.problem.overrides) or "none", fix)


def require_one_optimizer_each(trials: Iterable[Trial]) -> None:
    """From one folder too high, experiments would pass for the studies of one submission."""
    by_submission = collections.defaultdict(list)
    for trial in trials:
        if trial.is_ours:
            by_submission[trial.place.submission].append(trial)
    for name, group in by_submission.items():
        fix = "Name the folder that holds a folder for each."
        shared(group, f"optimizers in {name!r}", lambda trial: trial.setup.optimizer, fix)


def hardware_conflict(trials: Sequence[Trial]) -> str | None:
    """Says why the trials' seconds cannot be compared, if that is so.

    Times are only ever divided by times on the same workload, so each may have its own machine.
    """
    fix = "Pass --score_by=steps, or run them on one kind of machine."
    try:
        for group in by_workload(trial for trial in trials if len(trial.curve.steps)).values():
            # Official logs that were stripped of their metadata may join other official logs.
            unknown = "unrecorded hardware" if any(trial.is_ours for trial in group) else None
            shared(group, "seconds from different hardware", _hardware_or(unknown), fix)
    except InputError as error:
        return str(error)
    return None


def _hardware_or(unknown: str | None) -> Callable[[Trial], str | None]:
    def hardware(trial: Trial) -> str | None:
        name, nodes = trial.setup.hardware, trial.setup.nodes or 1
        return f"{name} on {nodes} nodes" if name and nodes > 1 else name or unknown

    return hardware
