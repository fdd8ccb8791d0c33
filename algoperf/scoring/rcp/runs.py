"""Makes entries from trials, and tests trials against entries. The unit is examples to target."""

import collections
import dataclasses
import datetime
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from algoperf.errors import InputError
from algoperf.scoring.comparable import by_workload, require_one_problem, shared
from algoperf.scoring.layout import printable
from algoperf.scoring.rcp.check import Check, check
from algoperf.scoring.rcp.entries import FORMAT_VERSION, VALUES, Entry, by_batch_size
from algoperf.scoring.rules import Choices, find_rules
from algoperf.scoring.times import judge
from algoperf.scoring.trials import Trial
from algoperf.workload.flavors import get_flavor

LEAST_REFERENCE_RUNS = 6  # Twice the fewest that can be checked.
ONE_KIND = "Name only the folders of one kind of run."


@dataclasses.dataclass(frozen=True)
class Finding:
    benchmark: str
    batch_size: int
    check: Check
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        check, lines = self.check, list(self.notes)
        if reference := check.reference:
            most = "up" if math.isinf(check.most) else f"to {_figure(check.most)}"
            lines.append(
                f"Reference at batch size {reference.batch_size}: "
                f"mean {_figure(reference.mean)}, deviation {_figure(reference.deviation)}."
            )
            lines.append(f"Consistent means: from {_figure(check.least)} {most}.")
        if math.isfinite(check.mean):
            lines.append(f"The runs' olympic mean: {_figure(check.mean)}.")
        if check.scaling_factor > 1:
            lines.append(f"MLPerf would multiply their time by {check.scaling_factor:.4f}.")
        title = f"{self.benchmark} at batch size {self.batch_size}: {check.verdict}"
        return "\n  ".join(map(printable, [title, *lines]))


def _figure(value: float) -> str:
    """Epochs need their decimals, and examples do not."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4f}"


def examples_to_target(trials: Sequence[Trial]) -> list[float]:
    """Takes the trials of one workload. A miss needs infinitely many."""
    require_one_problem(trials, ONE_KIND)
    rules = find_rules(trials, Choices(score_by="examples"))
    if not rules.suite.scored:
        raise InputError(f"{trials[0].place.folder} has no target, so it cannot converge.")
    return [judge(trial, rules).time for trial in trials]


def record(trials: Iterable[Trial]) -> list[Entry]:
    """Returns an entry for each workload and batch size."""
    groups = collections.defaultdict(list)
    for trial in trials:
        _require_unmodified(trial)
        groups[trial.place.workload, trial.setup.batch_size].append(trial)
    return [_entry(group) for group in groups.values()]


def _require_unmodified(trial: Trial) -> None:
    setup, problem = trial.setup, trial.problem
    if problem.overrides:
        cause = f"changed {', '.join(problem.overrides)}. Only the batch size may be set"
    elif not trial.is_ours or setup.code_modified is None:
        cause = "does not record whether algoperf's code was modified. Run it again"
    elif setup.code_modified:
        cause = "ran with modified code. Commit or undo the changes, and run it again"
    elif not setup.algorithm:
        cause = "ran a file of your own. A reference is a shipped algorithm, as in -s nadamw"
    else:
        return
    raise InputError(f"{trial.place.folder} cannot be a reference: it {cause}.")


def _entry(trials: Sequence[Trial]) -> Entry:
    place, setup, problem = trials[0].place, trials[0].setup, trials[0].problem
    shared(trials, "algorithms", lambda trial: trial.setup.algorithm, ONE_KIND)
    shared(trials, "frameworks", lambda trial: trial.place.framework, ONE_KIND)
    shared(trials, "code versions", lambda t: t.setup.commit or t.setup.version, ONE_KIND)
    shared(trials, "hyperparameters", _hyperparameters, ONE_KIND)
    _require_own_seeds(trials)
    if len(trials) < LEAST_REFERENCE_RUNS:
        raise InputError(
            f"an entry needs {LEAST_REFERENCE_RUNS} runs or more, and {place.workload} has "
            f"{len(trials)} at batch size {setup.batch_size}. Add runs with other seeds."
        )
    values = examples_to_target(trials)
    if math.inf in values:
        raise InputError(
            f"{trials[values.index(math.inf)].place.folder} did not reach the target. A reference "
            "must do so with every seed: choose other hyperparameters."
        )
    is_tf32 = setup.has_gpus and get_flavor(str(problem.flavor)).tf32
    fields = {
        "Benchmark": place.workload,
        "Creator": "algoperf",
        "When": datetime.date.today().isoformat(),
        "Platform": "; ".join(sorted({str(trial.setup.hardware) for trial in trials})),
        "Precision": "TF32" if is_tf32 else "FP32",
        "BS": setup.batch_size,
        "Hyperparams": dict(setup.hyperparameters),
        VALUES: [int(value) for value in values],
        "Unit": "examples",
        "Algorithm": setup.algorithm,
        "Framework": place.framework,
        **_problem_fields(trials[0]),
        "Code": {"version": setup.version, "commit": setup.commit},
        "Seeds": [trial.setup.seed for trial in trials],
        "Format version": FORMAT_VERSION,
    }
    parts = (place.workload, problem.scale, problem.flavor, setup.algorithm, place.framework)
    return Entry.of("_".join(map(str, (*parts, "ref", setup.batch_size))), fields)


def _hyperparameters(trial: Trial) -> str:
    return json.dumps(trial.setup.hyperparameters, sort_keys=True)


def _require_own_seeds(trials: Sequence[Trial]) -> None:
    """Copies of one run would shrink the deviation, and pass for evidence."""
    first: dict[int, Trial] = {}
    for trial in trials:
        seed = trial.setup.seed
        if seed is not None and (other := first.setdefault(seed, trial)) is not trial:
            raise InputError(
                f"{other.place.folder} and {trial.place.folder} have the same seed. Give each run "
                "its own --rng_seed."
            )


def _problem_fields(trial: Trial) -> dict[str, Any]:
    problem = trial.problem
    return {
        "Scale": problem.scale,
        "Flavor": problem.flavor,
        "Data": problem.data_fingerprint,
        "Target": problem.target.value,
    }


def check_trials(
    trials: Iterable[Trial],
    entries: Sequence[Entry],
    algorithm: str | None = None,
    pruning: bool = True,
) -> list[Finding]:
    """Returns a finding for each workload. `algorithm` picks among several references."""
    findings = []
    for workload, group in by_workload(trials).items():
        values = examples_to_target(group)
        batch_size = shared(group, "batch sizes", lambda trial: trial.setup.batch_size, ONE_KIND)
        if not batch_size:
            raise InputError(f"{group[0].place.folder} records no batch size.")
        _require_own_seeds(group)
        fitting = _fitting(entries, group[0], algorithm)
        outcome = check(by_batch_size(fitting), batch_size, values, workload, pruning)
        findings.append(Finding(workload, batch_size, outcome, _differences(group, fitting)))
    return findings


def _fitting(entries: Sequence[Entry], trial: Trial, algorithm: str | None) -> list[Entry]:
    """The entries for the trial's problem. Of several references, the one most like it."""
    found = list(entries)
    required = {"Benchmark": trial.place.workload, **_problem_fields(trial), "Algorithm": algorithm}
    for field, value in required.items():
        have = sorted({str(entry.fields.get(field)) for entry in found})
        found = [
            entry for entry in found if value is None or entry.fields.get(field, value) == value
        ]
        if not found:
            raise InputError(
                f"no entry fits {trial.place.folder}: its {field.lower()} is {value}, and the "
                f"entries have {', '.join(have) or 'none'}. Record one with `algoperf rcp record`."
            )
    for field, value in (
        ("Algorithm", trial.setup.algorithm),
        ("Framework", trial.place.framework),
    ):
        found = [entry for entry in found if entry.fields.get(field) == value] or found
        if len(have := sorted({str(entry.fields.get(field)) for entry in found})) > 1:
            raise InputError(f"the entries are of {' and '.join(have)}. Choose with --algorithm.")
    return found


def _differences(trials: Sequence[Trial], entries: Sequence[Entry]) -> list[str]:
    """What may explain a verdict. MLPerf's check lets runs differ in these ways."""
    notes, setup = [], trials[0].setup
    if overrides := trials[0].problem.overrides:
        notes.append(f"The runs changed {', '.join(overrides)}.")
    for entry in entries:
        point = entry.fields.get("Hyperparams")
        if entry.batch_size == setup.batch_size and any(
            t.setup.hyperparameters != point for t in trials
        ):
            notes.append(f"The runs' hyperparameters are not those of {entry.name}.")
    return notes
