"""A trial as its folder records it, whether algoperf or the official runner wrote it.

Only `eval_measurements.csv` is needed. What the other files would have said is then None.
"""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from algoperf.documents import Document
from algoperf.errors import InputError
from algoperf.scoring import curves
from algoperf.scoring.layout import LAYOUT, Place, find_trials, submission_name
from algoperf.scoring.targets import Target, published_target
from algoperf.workload.flavors import FLAVORS

NEWEST_FORMAT = 1
RESUMED = re.compile(r"meta_data_[1-9][0-9]*\.json")
# A submission may choose these. Any other override changes the problem.
FREE_SETTINGS = ("batch_size", "eval_batch_size")
RECORDED_SECONDS = {
    "on the clock": "submission_seconds",
    "compiling": "compile_seconds",
    "starting the optimizer": "init_optimizer_seconds",
    "evaluating": "eval_seconds",
    "logging": "logging_seconds",
}


@dataclasses.dataclass(frozen=True)
class Problem:
    """What a trial was asked to do."""

    target: Target
    scale: str = "full"
    flavor: str | None = None
    data_origin: str | None = "official"
    data_fingerprint: str | None = None
    overrides: tuple[str, ...] = ()  # Such as "step_hint=100".
    budget: float | None = None  # Steps at mini scale, else seconds. Before self-tuning's factor.
    step_hint: int | None = None


@dataclasses.dataclass(frozen=True)
class Setup:
    """What ran, and where."""

    ruleset: str | None
    batch_size: int | None
    hyperparameters: Mapping[str, Any]
    seed: int | None
    submission_path: str | None
    algorithm: str | None  # The name of a shipped one.
    version: str | None  # Of algoperf.
    commit: str | None
    code_modified: bool | None
    hardware: str | None
    has_gpus: bool
    nodes: int | None

    @property
    def optimizer(self) -> str | None:
        return self.algorithm or submission_name(self.submission_path or "")


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    place: Place
    is_ours: bool
    problem: Problem
    setup: Setup
    curve: curves.Curve
    status: str | None  # As in `result.json`.
    stopped_by: str | None
    seconds_spent: Mapping[str, float]  # By the keys of `RECORDED_SECONDS`.


@dataclasses.dataclass(frozen=True)
class Logs:
    trials: Sequence[Trial]
    skipped: Sequence[Path] = ()


def read_logs(
    directories: Iterable[str | Path],
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    targets: Mapping[str, Target] | None = None,
) -> Logs:
    """Reads every trial below the folders. `targets` replaces the recorded and published ones."""
    places, skipped = find_trials(map(Path, directories), include, exclude)
    trials = []
    for place in places:
        if trial := read_trial(place, (targets or {}).get(place.workload)):
            trials.append(trial)
        else:
            skipped.append(place.folder.parent)
    if not trials:
        raise InputError(
            f"{places[0].workload!r} in {places[0].folder} is not a known workload. Logs belong "
            f"in {LAYOUT}; for a workload of your own, pass --workload_targets."
        )
    return Logs(trials, list(dict.fromkeys(skipped)))


def read_trial(place: Place, target: Target | None = None) -> Trial | None:
    """Returns None if nothing says which metric the workload has."""
    files = set(os.listdir(place.folder))  # noqa: PTH208 (thousands of folders; no paths needed)

    def document(name: str) -> Document:
        return Document.read(place.folder / name) if name in files else Document({}, name)

    result, metadata, flags = map(document, ("result.json", "meta_data_0.json", "flags_0.json"))
    version = result.get("format_version", int) or metadata.get("format_version", int)
    if version and version > NEWEST_FORMAT:
        raise InputError(f"{place.folder} has logs of format {version}. Upgrade algoperf.")
    settings = Document.parse(metadata.get("settings", str) or "{}", metadata.where)
    if version:
        problem = _our_problem(result, metadata, flags, settings)
    elif known := published_target(place.workload) or target:
        problem = Problem(known, budget=metadata.get("workload.max_allowed_runtime_sec", float))
    else:
        return None

    curve, metric = curves.NO_EVALUATIONS, (target or problem.target).metric
    if name := next((name for name in curves.FILE_NAMES if name in files), None):
        curve = curves.read_curve(place.folder / name, metric)
    if target:
        problem = dataclasses.replace(problem, target=target)
    else:
        _check_against_result(place.folder, curve, problem.target, result)
    setup = _setup(result, metadata, flags, settings, document("hparams.json"))
    for name in sorted(filter(RESUMED.fullmatch, files)):
        setup = _resumed(setup, document(name))
    return Trial(
        place=place,
        is_ours=bool(version),
        problem=problem,
        setup=setup,
        curve=curve,
        status=result.get("status", str),
        stopped_by=result.get("stopped_by", str),
        seconds_spent=_seconds_spent(result, curve),
    )


def _our_problem(
    result: Document, metadata: Document, flags: Document, settings: Document
) -> Problem:
    record = result if result.content else metadata  # A trial that still runs has no result.
    if result.content:
        metric, value = result.require("metric", str), result.get("target", float)
        overrides = result.get("overrides", dict) or {}
    else:
        metric = metadata.require("workload.target_metric_name", str)
        value = settings.get("target", float)
        given = flags.content.items()
        overrides = {k.removeprefix("config."): v for k, v in given if k.startswith("config.")}
    if (precision := record.get("precision", str)) not in (None, "float32"):
        overrides = overrides | {"precision": precision}
    if (flavor := record.require("flavor", str)) not in FLAVORS:
        raise InputError(f"{record.where} has the unknown flavor {flavor!r}. Upgrade algoperf.")
    return Problem(
        target=Target.stored(metric, value, metadata.get("higher_is_better", bool), metadata.where),
        scale=record.require("scale", str),
        flavor=flavor,
        data_origin=record.get("data_origin", str),
        data_fingerprint=record.get("data_fingerprint", str),
        overrides=tuple(sorted(f"{k}={v}" for k, v in overrides.items() if k not in FREE_SETTINGS)),
        budget=settings.get("budget", float),
        step_hint=settings.get("step_hint", int),
    )


def _setup(
    result: Document, metadata: Document, flags: Document, settings: Document, point: Document
) -> Setup:
    seed = metadata.get("trial_seed", int)
    return Setup(
        ruleset=result.get("tuning_ruleset", str) or flags.get("tuning_ruleset", str),
        batch_size=result.get("batch_size", int) or settings.get("batch_size", int),
        hyperparameters=point.content,
        seed=metadata.get("rng_seed", int) if seed is None else seed,
        submission_path=flags.get("submission_path", str),
        algorithm=metadata.get("algorithm", str),
        version=metadata.get("algoperf_version", str),
        commit=metadata.get("git_commit_hash", str),
        code_modified=metadata.get("code_modified", bool),
        hardware=_hardware(metadata),
        has_gpus=bool(metadata.get("gpu_model_name", str)),
        # Runners that do not record it cannot use more than one.
        nodes=metadata.get("node_count", int) or (1 if metadata.content else None),
    )


def _hardware(metadata: Document) -> str | None:
    gpu, cpu = metadata.get("gpu_model_name", str), metadata.get("cpu_model_name", str)
    count = metadata.get("gpu_count" if gpu else "cpu_count", int)
    return f"{count} x {gpu or cpu}" if count else None


def _resumed(setup: Setup, metadata: Document) -> Setup:
    """A trial may go on with other code, or on another kind of machine."""
    if (hardware := _hardware(metadata)) and setup.hardware and hardware not in setup.hardware:
        setup = dataclasses.replace(setup, hardware=f"{setup.hardware}, then {hardware}")
    if metadata.get("code_modified", bool) or metadata.get("git_commit_hash", str) != setup.commit:
        setup = dataclasses.replace(setup, code_modified=True)
    return setup


def _seconds_spent(result: Document, curve: curves.Curve) -> dict[str, float]:
    logged = {"on the clock": float(curve.seconds.max(initial=0)), **curve.off_the_clock}
    recorded = {name: result.get(field, float) for name, field in RECORDED_SECONDS.items()}
    return logged | {name: value for name, value in recorded.items() if value is not None}


def _check_against_result(
    folder: Path, curve: curves.Curve, target: Target, result: Document
) -> None:
    """A spreadsheet that rounds the metric can turn a near miss into a hit, or the reverse."""
    if result.get("status", str) not in ("reached", "missed"):
        return
    hit, recorded = target.first_hit(curve.values), result.get("steps_to_target", int)
    logged = None if hit is None else int(curve.steps[hit])
    if logged != recorded:
        at = ["never" if step is None else f"at step {step}" for step in (logged, recorded)]
        raise InputError(
            f"{folder / curves.FILE_NAMES[0]} meets the target {at[0]}, but result.json says "
            f"{at[1]}. It was lost, edited or rounded: restore the file that the run wrote."
        )
