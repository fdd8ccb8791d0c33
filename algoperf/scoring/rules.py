"""Works out, from the logs and the user's choices, under which rules the logs are scored."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from algoperf.errors import InputError, unknown
from algoperf.scoring.comparable import by_workload, hardware_conflict, require_one_problem, shared
from algoperf.scoring.targets import Suite, Target, base_of, published_target
from algoperf.scoring.trials import Trial
from algoperf.workload.flavors import FLAVORS, V0_5, V0_6, V1_0, Flavor, get_flavor

UNITS = ("seconds", "steps", "examples")
SELECTIONS = ("fastest", "published")
PERIOD_TOLERANCE = 0.05  # An evaluation waits for the step that is under way.


@dataclasses.dataclass(frozen=True)
class Choices:
    """None means: as the logs say."""

    flavor: str | None = None
    self_tuning: bool | None = None
    score_by: str | None = None
    trial_selection: str = "fastest"
    workloads: Sequence[str] = ()  # The ones to score.
    suite: Suite | None = None  # From a file of targets.

    def __post_init__(self) -> None:
        if self.score_by not in (None, *UNITS):
            raise unknown("unit", str(self.score_by), UNITS)
        if self.trial_selection not in SELECTIONS:
            raise unknown("trial selection", self.trial_selection, SELECTIONS)


@dataclasses.dataclass(frozen=True)
class Rules:
    flavor: Flavor
    scale: str
    self_tuning: bool
    unit: str
    as_published: bool
    suite: Suite
    notes: Sequence[str]  # What was assumed, and what a reader must know.

    @property
    def budget_unit(self) -> str:
        return "steps" if self.scale == "mini" else "seconds"

    def budget(self, trial: Trial) -> float:
        """In `budget_unit`. Infinite if nothing gives one."""
        budget, of_flavor = (
            trial.problem.budget,
            self.flavor.budgets.get(base_of(trial.place.workload)),
        )
        if of_flavor and self.scale == "full" and not (trial.is_ours and budget):
            budget = of_flavor.seconds
        return (budget or np.inf) * (self.flavor.self_tuning_factor if self.self_tuning else 1)

    def __str__(self) -> str:
        ruleset = "self-tuning" if self.self_tuning else "external tuning"
        selection = ", with the published choice of trials" if self.as_published else ""
        return (
            f"{self.scale} scale, flavor {self.flavor.name}, {ruleset}, by {self.unit}{selection}"
        )


def find_rules(trials: Sequence[Trial], choices: Choices) -> Rules:
    notes: list[str] = []
    scale = shared(trials, "scales", lambda trial: trial.problem.scale) or "full"
    flavor = _flavor(trials, choices.flavor, notes)
    self_tuning = _is_self_tuning(trials, choices.self_tuning)
    groups = by_workload(trials)
    for workload, group in groups.items():
        require_one_problem(group)
        if overrides := group[0].problem.overrides:
            notes.append(f"{workload} ran with changed settings: {', '.join(overrides)}.")
    return Rules(
        flavor=flavor,
        scale=scale,
        self_tuning=self_tuning,
        unit=_unit(
            groups, choices.score_by or ("examples" if scale == "mini" else "seconds"), notes
        ),
        as_published=choices.trial_selection == "published",
        suite=_suite(groups, flavor, choices, notes),
        notes=notes,
    )


def _flavor(trials: Sequence[Trial], chosen: str | None, notes: list[str]) -> Flavor:
    recorded = shared(trials, "flavors", _recorded_flavor)
    if chosen and recorded and get_flavor(chosen).name != recorded:
        raise InputError(
            f"--flavor is {chosen}, but the logs are of {recorded}. Leave the flag out."
        )
    if chosen or recorded:
        return get_flavor(chosen or str(recorded))
    flavor = _likeliest_flavor(trials)
    notes.append(f"The logs record no flavor, and are taken for {flavor.name}. --flavor sets it.")
    return flavor


def _recorded_flavor(trial: Trial) -> str | None:
    """Official logs name none, but their budget tells, unless two flavors share it."""
    if trial.is_ours:
        return trial.problem.flavor
    base, budget = base_of(trial.place.workload), trial.problem.budget
    fitting = [
        name
        for name, flavor in FLAVORS.items()
        if base in flavor.budgets and flavor.budgets[base].seconds == budget
    ]
    return fitting[0] if len(fitting) == 1 else None


def _likeliest_flavor(trials: Sequence[Trial]) -> Flavor:
    """Only v0.5 holds variants out, and v1.0 changed every period between evaluations."""
    if any(trial.place.workload in V0_5.held_out for trial in trials):
        return V0_5
    have_old_period = [
        abs(np.median(np.diff(trial.curve.seconds)) / budget.eval_period_seconds - 1)
        < PERIOD_TOLERANCE
        for trial in trials
        if len(trial.curve.seconds) > 3 and (budget := V0_6.budgets.get(trial.place.workload))
    ]
    return V0_6 if sum(have_old_period) > len(have_old_period) / 2 else V1_0


def _is_self_tuning(trials: Sequence[Trial], chosen: bool | None) -> bool:
    recorded = shared(trials, "tuning rulesets", lambda trial: trial.setup.ruleset)
    if recorded and chosen is not None and chosen != (recorded == "self"):
        raise InputError(
            f"the logs' tuning ruleset is {recorded!r}. Leave --self_tuning_ruleset out."
        )
    return recorded == "self" or bool(chosen)


def _unit(groups: Mapping[str, Sequence[Trial]], unit: str, notes: list[str]) -> str:
    trials = [trial for group in groups.values() for trial in group]
    if unit == "seconds":
        if conflict := hardware_conflict(trials):
            raise InputError(conflict)
        if not all(trial.setup.hardware for trial in trials if len(trial.curve.steps)):
            notes.append("Not all logs record their hardware. Seconds assume that it was the same.")
        return unit
    sizes = [{trial.setup.batch_size for trial in group} - {None} for group in groups.values()]
    if unit == "steps" and any(len(known) > 1 for known in sizes):
        notes.append("Batch sizes differ, so examples are counted in place of steps.")
        unit = "examples"
    if unsized := next((t for t in trials if len(t.curve.steps) and not t.setup.batch_size), None):
        if unit == "examples":
            raise InputError(
                f"{unsized.place.folder} records no batch size, so its examples cannot be counted. "
                "Steps can be compared with it where all batch sizes are the same."
            )
        notes.append("Official logs record no batch size. Steps assume that it was the same.")
    return unit


def _suite(
    groups: Mapping[str, Sequence[Trial]], flavor: Flavor, choices: Choices, notes: list[str]
) -> Suite:
    targets = {workload: _target(group) for workload, group in groups.items()}
    if without := [name for name, target in targets.items() if target.value is None]:
        notes.append(f"Not scored, for want of a target on their data: {', '.join(without)}.")
    ran = [name for name in targets if name not in without]
    official = {name for name in ran if groups[name][0].problem.data_origin == "official"}
    is_full = all(group[0].problem.scale == "full" for group in groups.values())

    held_out = choices.suite.held_out if choices.suite else flavor.held_out
    if choices.workloads:
        if strange := [name for name in choices.workloads if name not in ran]:
            raise unknown("workload with logs and a target", strange[0], ran)
        scored = sorted(set(choices.workloads))
    elif choices.suite:
        scored = [name for name in choices.suite.scored if name not in without]
    elif is_full and official & set(flavor.budgets):
        scored = sorted(set(flavor.budgets) - set(without))
    else:
        scored = [name for name in ran if not (name in held_out and base_of(name) in ran)]
    if scored and set(scored) != set(flavor.budgets):
        notes.append(
            f"Scores cover {', '.join(scored)}, not the {len(flavor.budgets)} workloads of "
            f"{flavor.name}."
        )

    held_out = tuple(name for name in held_out if base_of(name) in scored and name not in scored)
    if unused := [name for name in held_out if name not in ran]:
        notes.append(f"Nobody ran {', '.join(unused)}, so the held-out rule leaves them out.")
    for name in set(scored) - set(targets):
        targets[name] = choices.suite.targets[name] if choices.suite else _published(name)
    return Suite(tuple(scored), tuple(name for name in held_out if name in ran), targets)


def _published(workload: str) -> Target:
    target = published_target(workload)
    assert target, "every workload of a flavor has a published target"
    return target


def _target(trials: Sequence[Trial]) -> Target:
    """Generated data at full scale is for checking speed and memory. It is never scored."""
    problem = trials[0].problem
    is_speed_check = (problem.scale, problem.data_origin) == ("full", "generated")
    return dataclasses.replace(problem.target, value=None) if is_speed_check else problem.target
