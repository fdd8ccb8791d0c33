"""`algoperf targets`: tune over 75% of the budget, rerun the best over seeds, take the median."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from algoperf import terminal
from algoperf.errors import InputError, UnfinishedError
from algoperf.run.plan import TrialPlan
from algoperf.run.submission import find_source
from algoperf.scoring.curves import FILE_NAMES, read_curve
from algoperf.scoring.targets import Target
from algoperf.tuning import local
from algoperf.tuning.contender import Contender, run_to_the_end
from algoperf.tuning.planning import describe_data
from algoperf.tuning.request import Request
from algoperf.tuning.sampling import spread_points
from algoperf.tuning.search_space import load_search_space
from algoperf.workload.definition import Definition
from algoperf.workload.registry import get_definition
from algoperf.workload.target_file import add_target, read_targets

SHARE = 0.75
SEARCH_SPACE = "target_search_space.json"  # If a submission has one, it replaces its usual one.
DIGITS = 6


class Best(NamedTuple):
    """A trial's best evaluation. A value that was not measured, or not finite, is None."""

    validation: float | None
    test: float | None


def best_of(plan: TrialPlan) -> Best:
    definition, path = get_definition(plan.workload), plan.folder / FILE_NAMES[0]
    if not path.exists():  # It diverged at the first step.
        return Best(None, None)
    values = read_curve(path, definition.metric).values
    if (at := Target.of(definition).best(values)) is None:
        return Best(None, None)
    test = math.nan
    if plan.store.examples["test"]:
        test = read_curve(path, definition.metric, "test").values[at]
    return Best(_rounded(values[at]), _rounded(test) if math.isfinite(test) else None)


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


def merit(definition: Definition, value: float | None) -> float:
    """More is better."""
    return -math.inf if value is None else value if definition.higher_is_better else -value


def targets_from(definition: Definition, seeds: Sequence[Best]) -> Best:
    """The median validation value, and the worst test value of the seeds that meet it."""
    middle = statistics.median(merit(definition, seed.validation) for seed in seeds)
    if math.isinf(middle):
        return Best(None, None)
    tests = (seed.test for seed in seeds if merit(definition, seed.validation) >= middle)
    worst = min(tests, key=lambda test: merit(definition, test))
    return Best(_rounded(merit(definition, middle)), worst)


def set_targets(
    template: Request,
    submissions: Sequence[str],
    workloads: Sequence[str],
    seeds: int,
    parallel: int,
    output: Path,
) -> None:
    """Checks all input first, and writes each workload's target as soon as it is set."""
    if output.exists():
        read_targets(output)
    contenders = [
        Contender(_with_points(template, name, number), workloads)
        for number, name in enumerate(submissions)
    ]
    if len({each.name for each in contenders}) < len(contenders):
        raise InputError("two of the submissions have the same name. Rename a file.")
    drafts = [each.draft(workload) for workload in workloads for each in contenders]
    terminal.say(
        f"{', '.join(workloads)} at {drafts[0].scale} scale on {describe_data(template.data_dir)}: "
        f"{len(contenders) * template.num_tuning_trials} trials and {seeds} seeds a workload, "
        f"{drafts[0].source.framework}, flavor {template.flavor}, seed {template.rng_seed}"
    )
    slots = local.share_out(parallel, contenders[0].needs(workloads[0]).gpus)
    searches = {
        name: [(x, plan) for x in contenders for plan in x.search(name, _shortened(x, name))]
        for name in workloads
    }
    for name, search in searches.items():
        add_target(output, name, entry := _set_target(get_definition(name), search, seeds, slots))
        terminal.say(
            f"{name}: {entry['target_metric_name']} {entry['validation_target_value']:g}, set by "
            f"{entry['algorithm']}."
        )
    terminal.say(f"To use the targets, pass --workload_targets {output}")


def _with_points(template: Request, submission: str, number: int) -> Request:
    usual = find_source(submission, template.framework).search_space()
    path = own if (own := usual.with_name(SEARCH_SPACE)).exists() else usual
    trials = template.num_tuning_trials
    points = spread_points(load_search_space(path, trials), trials, template.rng_seed or 0, number)
    return template.changed(submission_path=submission, tuning_search_space=path, points=points)


def _shortened(contender: Contender, workload: str) -> dict[str, Any]:
    """The schedule ends at 75% of the step hint. Evaluations come as often as usual."""
    usual = contender.usual_settings(workload)
    return {
        "step_hint": max(1, math.floor(SHARE * usual.step_hint)),
        "budget": max(1, math.floor(SHARE * usual.budget)),
        "eval_period": usual.eval_period,
        "target": None,
        "test_target": None,
    }


def _run(plans: Sequence[TrialPlan], slots: Sequence[local.Slot]) -> list[Best]:
    def until_hint(plan: TrialPlan) -> TrialPlan:
        options = dataclasses.replace(plan.options, max_global_steps=plan.settings.step_hint)
        return dataclasses.replace(plan, options=options)

    run_to_the_end([*map(until_hint, plans)], slots)
    return [*map(best_of, plans)]


def _set_target(
    definition: Definition,
    search: Sequence[tuple[Contender, TrialPlan]],
    count: int,
    slots: Sequence[local.Slot],
) -> dict[str, Any]:
    found = [best.validation for best in _run([plan for _, plan in search], slots)]
    winner, plan = search[int(np.argmax([merit(definition, value) for value in found]))]
    seeds = _run(winner.reruns(plan, count), slots)
    if (target := targets_from(definition, seeds)).validation is None:
        raise UnfinishedError(
            f"no target can be set for {definition.name}: even with the best point, most seeds "
            f"have no finite {definition.metric}. See {plan.folder}"
        )
    return {
        **dataclasses.replace(Target.of(definition), value=target.validation).as_json(),
        "test_target_value": target.test,
        "step_hint": winner.usual_settings(definition.name).step_hint,
        "base": definition.base,
        "scale": plan.scale,
        "flavor": plan.flavor.name,
        "data_fingerprint": plan.store.fingerprint,
        "overrides": winner.template.overrides,
        "framework": plan.source.framework,
        "rng_seed": plan.rng_seed,
        "algorithm": winner.name,
        "hyperparameters": plan.hyperparameters,
        "seeds": [seed._asdict() for seed in seeds],
        "trials": [
            {"algorithm": each.name, "validation": value, "hyperparameters": tried.hyperparameters}
            for (each, tried), value in zip(search, found, strict=True)
        ],
    }
