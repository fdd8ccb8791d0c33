"""What a workload's trials must reach, and the official scorer's file of targets."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from algoperf.documents import Document
from algoperf.errors import InputError, unknown
from algoperf.workload.official_targets import HIGHER_IS_BETTER, OFFICIAL_TARGETS
from algoperf.workload.target_file import read_targets

if TYPE_CHECKING:
    from algoperf.workload.definition import Definition


@dataclasses.dataclass(frozen=True)
class Target:
    metric: str
    value: float | None  # None on data that no target was set for.
    higher_is_better: bool

    @classmethod
    def stored(
        cls, metric: str, value: float | None, higher_is_better: bool | None, where: str | Path
    ) -> "Target":
        """A file need not say which way an official metric improves."""
        if higher_is_better is not None:
            return cls(metric, value, higher_is_better)
        if metric not in HIGHER_IS_BETTER:
            raise InputError(
                f"{where}: {unknown('metric', metric, HIGHER_IS_BETTER)} A metric of your own "
                "needs the field 'higher_is_better'."
            )
        return cls(metric, value, HIGHER_IS_BETTER[metric])

    @classmethod
    def of(cls, definition: "Definition") -> "Target":
        """On the built-in data."""
        return cls(definition.metric, definition.mini.target, definition.higher_is_better)

    def as_json(self) -> dict[str, Any]:
        fields = {"target_metric_name": self.metric, "validation_target_value": self.value}
        is_official = HIGHER_IS_BETTER.get(self.metric) == self.higher_is_better
        return fields if is_official else fields | {"higher_is_better": self.higher_is_better}

    @property
    def sign(self) -> int:
        """Multiplies the metric so that more is better."""
        return 1 if self.higher_is_better else -1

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
    if not (official := OFFICIAL_TARGETS.get(workload)):
        return None
    return Target(official.metric, official.validation, HIGHER_IS_BETTER[official.metric])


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
        targets = {
            name: Target.stored(each.metric, each.validation, each.higher_is_better, each.where)
            for name, each in read_targets(path).items()
        }
        file = Document.read(path)
        scored = file.require("base_workloads", list)
        held_out = file.get("held_out_workloads", list) or []
        for name in (*scored, *held_out):
            if not isinstance(name, str) or name not in targets:
                raise InputError(f"{path} lists {name!r}, but 'workloads' has no target for it.")
        return cls(tuple(sorted(set(scored))), tuple(sorted(set(held_out))), targets)

    def as_json(self, version: str, step_hints: Mapping[str, int | None]) -> dict[str, Any]:
        return {
            "benchmark_version": version,
            "base_workloads": self.scored,
            "held_out_workloads": self.held_out,
            "workloads": {
                name: target.as_json() | {"step_hint": step_hints[name]}
                for name, target in self.targets.items()
                if target.value is not None
            },
        }
