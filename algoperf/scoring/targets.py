"""What a workload's trials must reach, and the official scorer's file of targets."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from algoperf.documents import Document
from algoperf.errors import InputError, unknown
from algoperf.workload.official_targets import HIGHER_IS_BETTER, OFFICIAL_TARGETS


@dataclasses.dataclass(frozen=True)
class Target:
    metric: str
    value: float | None  # None on data that no target was set for.

    def __post_init__(self) -> None:
        if self.metric not in HIGHER_IS_BETTER:
            raise unknown("metric", self.metric, HIGHER_IS_BETTER)

    @property
    def sign(self) -> int:
        """Multiplies the metric so that more is better."""
        return 1 if HIGHER_IS_BETTER[self.metric] else -1

    def first_hit(self, values: np.ndarray) -> int | None:
        """Equal counts, NaN does not."""
        if self.value is None:
            return None
        hits = np.flatnonzero(self.sign * values >= self.sign * self.value)
        return int(hits[0]) if len(hits) else None

    def best(self, values: np.ndarray) -> int | None:
        finite = np.flatnonzero(np.isfinite(values))
        return int(finite[(self.sign * values[finite]).argmax()]) if len(finite) else None

    def __str__(self) -> str:
        relation = "≥" if self.sign > 0 else "≤"
        return "none" if self.value is None else f"{self.metric} {relation} {self.value:g}"


def published_target(workload: str) -> Target | None:
    official = OFFICIAL_TARGETS.get(workload)
    return Target(official.metric, official.validation) if official else None


def base_of(workload: str) -> str:
    return OFFICIAL_TARGETS[workload].base if workload in OFFICIAL_TARGETS else workload


@dataclasses.dataclass(frozen=True)
class Suite:
    """The workloads that make a score."""

    scored: tuple[str, ...]
    held_out: tuple[str, ...]  # Variants that a submission must solve for their base to count.
    targets: Mapping[str, Target]  # Of these, and of any others that were run.

    @classmethod
    def read(cls, path: Path) -> "Suite":
        file, targets = Document.read(path), {}
        for name, content in file.require("workloads", dict).items():
            entry = Document(content, f"{path}, workload {name!r}")
            metric = entry.require("target_metric_name", str)
            if metric not in HIGHER_IS_BETTER:
                raise InputError(f"{entry.where}: {unknown('metric', metric, HIGHER_IS_BETTER)}")
            targets[name] = Target(metric, entry.require("validation_target_value", float))
        scored, held_out = (
            file.require("base_workloads", list),
            file.get("held_out_workloads", list),
        )
        for name in (*scored, *(held_out or [])):
            if not isinstance(name, str) or name not in targets:
                raise InputError(f"{path} lists {name!r}, but 'workloads' has no target for it.")
        return cls(tuple(sorted(set(scored))), tuple(sorted(set(held_out or []))), targets)

    def as_json(self, version: str, step_hints: Mapping[str, int | None]) -> dict[str, Any]:
        return {
            "benchmark_version": version,
            "base_workloads": self.scored,
            "held_out_workloads": self.held_out,
            "workloads": {
                name: {
                    "target_metric_name": target.metric,
                    "validation_target_value": target.value,
                    "step_hint": step_hints[name],
                }
                for name, target in self.targets.items()
                if target.value is not None
            },
        }
