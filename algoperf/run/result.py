"""How a trial ended: `result.json`, and the same in a sentence."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Literal

from algoperf import terminal
from algoperf.errors import InputError
from algoperf.files import write_json
from algoperf.run.plan import TrialPlan
from algoperf.workload.registry import get_definition

FORMAT_VERSION = 1  # Of all the logs in a trial's folder.
FILE_NAME = "result.json"
Status = Literal["reached", "missed", "completed", "diverged", "failed", "interrupted"]
Stop = Literal[
    "target", "budget", "max_global_steps", "submission", "beaten", "diverged", "error", "signal"
]


@dataclasses.dataclass
class Result:
    """docs/logs.md describes the fields."""

    status: Status
    stopped_by: Stop
    trial: str
    workload: str
    framework: str
    scale: str
    flavor: str
    tuning_ruleset: str
    data_origin: str
    data_fingerprint: str
    overrides: dict[str, str]
    batch_size: int
    metric: str
    target: float | None
    precision: str = "float32"
    best_metric: float | None = None
    global_step: int = 0
    seconds_to_target: float | None = None
    steps_to_target: int | None = None
    rows_to_target: int | None = None
    submission_seconds: float = 0.0
    compile_seconds: float | None = None
    init_optimizer_seconds: float = 0.0
    eval_seconds: float = 0.0
    logging_seconds: float = 0.0
    background_threads: list[str] = dataclasses.field(default_factory=list)
    error: str | None = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def of(cls, plan: TrialPlan, stopped_by: Stop, has_reached: bool = False) -> "Result":
        return cls(
            status=_status(stopped_by, has_reached, plan),
            stopped_by=stopped_by,
            trial=plan.folder.name,
            workload=plan.workload,
            framework=plan.source.framework,
            scale=plan.scale,
            flavor=plan.flavor.name,
            tuning_ruleset="self" if plan.options.self_tuning else "external",
            data_origin=plan.store.origin,
            data_fingerprint=plan.store.fingerprint,
            overrides=plan.overrides,
            batch_size=plan.settings.batch_size,
            metric=get_definition(plan.workload).metric,
            target=plan.settings.target,
            precision=plan.options.precision,
        )

    @classmethod
    def read(cls, folder: Path) -> "Result | None":
        path = folder / FILE_NAME
        try:
            return cls(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged or from a newer algoperf: {error}") from error

    def write(self, plan: TrialPlan) -> None:
        try:
            plan.folder.mkdir(parents=True, exist_ok=True)
            write_json(plan.folder / FILE_NAME, dataclasses.asdict(self))
        except OSError as error:
            if self.is_final:
                raise
            terminal.warn(str(error))  # It must not hide why the trial failed.

    @property
    def is_final(self) -> bool:
        """Whether the trial ran to its end."""
        return self.stopped_by not in ("error", "signal")

    @property
    def time_to_target(self) -> float:
        """In the budget's unit."""
        time = self.steps_to_target if self.scale == "mini" else self.seconds_to_target
        return time if self.status == "reached" and time is not None else math.inf

    def is_enough_for(self, max_global_steps: int | None) -> bool:
        has_more_steps = max_global_steps is None or max_global_steps > self.global_step
        return self.is_final and not (self.stopped_by == "max_global_steps" and has_more_steps)

    def verdict(self) -> str:
        spent = f"{self.global_step:,} steps and {self.submission_seconds:,.1f} s"
        best = "" if self.best_metric is None else f" Best {self.metric}: {self.best_metric:.4g}."
        match self.status:
            case "reached":
                compiling = (
                    f", {self.compile_seconds:.1f} s of them compiling"
                    if self.compile_seconds
                    else ""
                )
                return (
                    f"reached the target ({self.metric} {self.target:g}) at step "
                    f"{self.steps_to_target:,}, in {self.seconds_to_target:,.1f} s{compiling}."
                )
            case "missed" if self.stopped_by == "beaten":
                return f"stopped after {spent}: it can no longer beat its study's best.{best}"
            case "missed":
                return f"target ({self.metric} {self.target:g}) not reached in {spent}.{best}"
            case "completed":
                goal = "there is no target" if self.target is None else "target not reached"
                return f"completed {spent}; {goal}.{best}"
            case "diverged":
                return f"diverged: the weights are not finite after {spent}. Target not reached."
            case "failed":
                return f"failed: {self.error}"
            case "interrupted":
                return f"interrupted after {spent}."


def _status(stopped_by: Stop, has_reached: bool, plan: TrialPlan) -> Status:
    if stopped_by in ("error", "signal"):
        return "failed" if stopped_by == "error" else "interrupted"
    if has_reached or stopped_by == "diverged":
        return "reached" if has_reached else "diverged"
    could_reach = plan.settings.target is not None and not plan.options.skip_evals
    return "missed" if could_reach and stopped_by != "max_global_steps" else "completed"


def read_if_final(plan: TrialPlan) -> Result | None:
    """Returns the stored result, unless there is more for the trial to do."""
    stored = Result.read(plan.folder)
    return stored if stored and stored.is_enough_for(plan.options.max_global_steps) else None


def time_to_beat(plan: TrialPlan) -> float:
    """The least time to target among the finished trials of this one's study."""
    folders = (path for path in plan.folder.parent.glob("trial_*") if path.name[6:].isdecimal())
    results = filter(None, map(Result.read, set(folders) - {plan.folder}))
    problem = plan.settings.target, plan.settings.batch_size, plan.store.fingerprint
    rivals = (r for r in results if (r.target, r.batch_size, r.data_fingerprint) == problem)
    return min((rival.time_to_target for rival in rivals), default=math.inf)


def write_crash(plan: TrialPlan, cause: str, step: int = 0) -> Result:
    crash = dataclasses.replace(Result.of(plan, "error"), error=cause, global_step=step)
    crash.write(plan)
    return crash


def summary(results: list[Result]) -> str:
    """Names the best of a study's trials: by rows at mini scale, else by seconds."""
    hits = [result for result in results if result.status == "reached"]
    if not hits:
        return f"Target not reached in any of the {len(results)} trials."
    best = min(hits, key=lambda hit: hit.time_to_target)
    return f"{len(hits)} of {len(results)} trials reached it. Best: {best.trial} {best.verdict()}"
