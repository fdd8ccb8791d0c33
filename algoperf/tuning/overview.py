"""What a study would take, and where it stands."""

import collections
import importlib
import json
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from algoperf.backend import FRAMEWORKS, load_backend
from algoperf.run import checkpoint
from algoperf.run.process import in_fresh_process
from algoperf.run.result import Result
from algoperf.tuning import locks, slurm
from algoperf.tuning.local import label
from algoperf.tuning.planning import Draft
from algoperf.tuning.sampling import trial_seed
from algoperf.tuning.study import Study
from algoperf.workload.settings import Settings

MARKS = {
    "reached": "R",
    "missed": "m",
    "beaten": "b",
    "completed": "c",
    "diverged": "d",
    "failed": "F",
    "interrupted": "i",
    "running": ">",
    "queued": "q",
    "not started": ".",
}
BYTES_PER_PARAMETER = 3 * 4  # In a checkpoint: the weights and Adam's two moments, in float32.
MINI_TRIAL_SECONDS = 40  # Until one has been run. Roughly the mean of the nine on a CPU.


def status(study: Study) -> str:
    folders = study.trial_folders()
    trials = [trial for studies in folders.values() for each in studies for trial in each]
    results, waiting = {trial: Result.read(trial) for trial in trials}, slurm.queued(trials)
    states = {t: _state(t, results[t], t in waiting, study) for t in trials}
    rows = [["workload", *(f"study_{number}" for number in range(study.studies))]]
    for workload, studies in folders.items():
        marks = ["".join(MARKS[states[trial]] for trial in each) for each in studies]
        bests = [_best([results[trial] for trial in each]) for each in studies]
        rows.append([workload, *map(" ".join, zip(marks, bests, strict=True))])
    counts = collections.Counter(states.values())
    legend = ", ".join(f"{counts[s]} {s} ({mark})" for s, mark in MARKS.items() if counts[s])
    errors = [f"{label(t)}: {r.error}" for t, r in results.items() if r and states[t] == "failed"]
    return "\n".join([*_table(rows), f"{len(trials)} trials in {study.folder}: {legend}", *errors])


def _state(trial: Path, result: Result | None, is_queued: bool, study: Study) -> str:
    if result and result.is_enough_for(study.template.options.max_global_steps):
        return "beaten" if result.stopped_by == "beaten" else result.status
    if locks.is_running(trial):
        return "running"
    if is_queued:
        return "queued"
    return result.status if result else "interrupted" if trial.exists() else "not started"


def _best(results: Sequence[Result | None]) -> str:
    best = min(filter(None, results), key=lambda each: each.time_to_target, default=None)
    if best is None or math.isinf(best.time_to_target):
        return ""
    return f"{best.time_to_target:,.0f} {'steps' if best.scale == 'mini' else 's'}"


def dry_run(study: Study, parallel: int) -> str:
    """Lists the trials, and estimates what the unfinished ones take if none meets its target."""
    drafts, needs = study.drafts, study.needs
    by_name = {draft.definition.name: draft for draft in drafts}
    settings = {name: draft.settings(needs[name], None) for name, draft in by_name.items()}
    models = {name: (by_name[name].definition.package, s.model) for name, s in settings.items()}
    sizes = in_fresh_process(_count_params, drafts[0].source.framework, models)

    lines, left, finished = [], collections.Counter[str](), collections.defaultdict(list)
    for draft in drafts:
        name, request = draft.definition.name, draft.request
        for index in request.trial_indices:
            folder = draft.folders.trial(index)
            stored = None if request.overwrite else Result.read(folder)
            if stored and stored.is_enough_for(request.options.max_global_steps):
                finished[name].append(stored)
                lines.append(f"{label(folder)}  {stored.status}")
            else:
                left[name] += 1
                seed = trial_seed(draft.seed, request.study or 0, index)
                lines.append(f"{label(folder)}  seed {seed}  {json.dumps(draft.points[index])}")

    rows, hours, gigabytes = [["workload", "to run", "hours", "GB"]], 0.0, 0.0
    for name, count in left.items():
        draft = by_name[name]
        own_hours = count * _seconds(draft, settings[name], finished[name]) / 3600
        kept = _checkpoints_kept(draft, settings[name])
        own_size = count * kept * sizes[name] * BYTES_PER_PARAMETER / 1e9
        rows.append([name, str(count), f"{own_hours:,.1f}", f"{own_size:,.2f}"])
        hours, gigabytes = hours + own_hours, gigabytes + own_size
    rows.append(["all", str(left.total()), f"{hours:,.1f}", f"{gigabytes:,.2f}"])
    basis = (
        "Hours are the budgets, which a trial that meets its target does not use up. Evaluations "
        f"come on top. The budgets were set on {drafts[0].flavor.hardware}."
        if drafts[0].scale == "full"
        else f"Hours go by the finished trials, or else by {MINI_TRIAL_SECONDS} s a trial."
    )
    at_once = [f"With {parallel} at once: {hours / parallel:,.1f} hours."] if parallel > 1 else []
    disk = "GB are checkpoints, for an optimizer with as much state as Adam."
    return "\n".join([*lines, "", *_table(rows), *at_once, basis, disk])


def _seconds(draft: Draft, settings: Settings, finished: Sequence[Result]) -> float:
    options = draft.request.options
    budget = settings.budget * options.budget_factor(draft.flavor)
    limit = math.inf if options.max_global_steps is None else options.max_global_steps
    if draft.scale == "full":
        return min(budget, limit * settings.budget / settings.step_hint)
    paces = [
        (each.submission_seconds + each.eval_seconds + each.logging_seconds) / each.global_step
        for each in finished
        if each.global_step
    ]
    return min(budget, limit) * statistics.mean(paces or [MINI_TRIAL_SECONDS / settings.step_hint])


def _checkpoints_kept(draft: Draft, settings: Settings) -> int:
    options = draft.request.options
    if not options.save_checkpoints:
        return 0
    evaluations = settings.budget * options.budget_factor(draft.flavor) / settings.eval_period
    return 1 + math.ceil(evaluations) if options.save_intermediate_checkpoints else checkpoint.KEPT


def _count_params(framework: str, models: dict[str, tuple[str, Any]]) -> dict[str, int]:
    backend, module = load_backend(framework), f"{FRAMEWORKS[framework]}_model"
    return {
        name: backend.count_params(importlib.import_module(f"{package}.{module}"), config)
        for name, (package, config) in models.items()
    }


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
