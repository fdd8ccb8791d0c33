"""A file of targets, as `algoperf targets` writes it.

It is the official scorer's form, with more fields: what each target holds for, and the runs that
set it. So one file serves `run`, `study`, `score` and `report`.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from algoperf.documents import Document
from algoperf.errors import InputError
from algoperf.files import write_json

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class SetTarget:
    """The official form has only the values. What else it lacks is None."""

    where: str
    metric: str
    higher_is_better: bool | None
    validation: float
    test: float | None
    scale: str | None
    data_fingerprint: str | None
    overrides: Mapping[str, str]

    def as_overrides(self) -> dict[str, str]:
        return {**self.overrides, "target": repr(self.validation), "test_target": repr(self.test)}

    def require(self, **present: str) -> None:
        """Refuses a run that is not of the problem that the target was set on."""
        for name, value in present.items():
            if (then := getattr(self, name)) not in (None, value):
                raise InputError(
                    f"{self.where} was set for the {name.replace('_', ' ')} {then}, and this run "
                    f"has {value}. Use the same, or set a target with `algoperf targets`."
                )


def _entries(path: Path) -> dict[str, Any]:
    file = Document.read(path)
    if (file.get("format_version", int) or 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer algoperf. Upgrade to read it.")
    return dict(file.require("workloads", dict))


def read_targets(path: Path) -> dict[str, SetTarget]:
    targets = {}
    for name, content in _entries(path).items():
        entry = Document(content, f"{path}, workload {name!r}")
        targets[name] = SetTarget(
            where=f"the target of {name} in {path}",
            metric=entry.require("target_metric_name", str),
            higher_is_better=entry.get("higher_is_better", bool),
            validation=entry.require("validation_target_value", float),
            test=entry.get("test_target_value", float),
            scale=entry.get("scale", str),
            data_fingerprint=entry.get("data_fingerprint", str),
            overrides={k: str(v) for k, v in (entry.get("overrides", dict) or {}).items()},
        )
    return targets


def read_target(path: Path, workload: str) -> SetTarget:
    if workload not in (targets := read_targets(path)):
        raise InputError(
            f"{path} has no target for {workload}. Add one with `algoperf targets -w {workload}`."
        )
    return targets[workload]


def add_target(path: Path, workload: str, entry: Mapping[str, Any]) -> None:
    """Keeps the other workloads' entries."""
    entries = dict(sorted(((_entries(path) if path.exists() else {}) | {workload: entry}).items()))
    scored = [name for name, each in entries.items() if not _is_variant_of_any(each, name, entries)]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(
        path, {"format_version": FORMAT_VERSION, "base_workloads": scored, "workloads": entries}
    )


def _is_variant_of_any(entry: Mapping[str, Any], name: str, others: Mapping[str, Any]) -> bool:
    return entry.get("base", name) != name and entry["base"] in others
