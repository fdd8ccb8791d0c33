"""The runs of a regression. Each is an ordinary `algoperf run`, in a process of its own."""

import dataclasses
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from algoperf.files import write_json
from algoperf.run.algorithms import Algorithm
from algoperf.run.result import Result
from algoperf.run.submission import Source
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import resolve

LINES_OF_OUTPUT = 15


class RunError(Exception):
    """A run that did not end as a trial should."""


@dataclasses.dataclass(frozen=True)
class Cell:
    """One workload in one framework."""

    source: Source
    reference: Algorithm  # The source's own, unless that is a user's file.
    workload: str
    scale: str
    data_dir: Path | None
    device: str  # "cpu" or "gpu". They draw different dropout masks.

    @property
    def algorithm(self) -> str:
        return self.reference.folder.name

    def default_point(self) -> dict[str, Any]:
        settings = resolve(get_definition(self.workload), self.scale, V1_0)
        return self.reference.default_point(settings.step_hint)

    @property
    def name(self) -> str:
        parts = self.algorithm, self.workload, self.source.framework, self.scale, self.device
        return "_".join(parts)


@dataclasses.dataclass(frozen=True)
class Runner:
    folder: Path
    resume: bool

    def __call__(
        self, cell: Cell, name: str, point: Mapping[str, Any], seed: int, *more: str
    ) -> Path:
        """Returns the trial's folder."""
        home = self.folder / name
        stem = home / f".{cell.workload}_{cell.source.framework}"
        trial = home / stem.name.removeprefix(".") / "trial_1"
        if self.resume and (stored := Result.read(trial)) and stored.is_final:
            return trial
        home.mkdir(parents=True, exist_ok=True)
        write_json(stem.with_suffix(".json"), [dict(point)])
        flags = {
            "workload": cell.workload,
            "submission_path": cell.source.path,
            "framework": cell.source.framework,
            "scale": cell.scale,
            "data_dir": cell.data_dir,
            "tuning_search_space": stem.with_suffix(".json"),
            "rng_seed": seed,
            "experiment_dir": self.folder,
            "experiment_name": name,
            "resume_last_run" if self.resume else "overwrite": True,
            "save_checkpoints": False,
        }
        given = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
        with stem.with_suffix(".log").open("w+") as log:
            command = [sys.executable, "-m", "algoperf", "run", *given, *more]
            if subprocess.run(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL).returncode:
                log.seek(0)
                raise RunError("the run failed:\n" + "".join(log.readlines()[-LINES_OF_OUTPUT:]))
        return trial


def result_of(trial: Path) -> Result:
    if (result := Result.read(trial)) is None:
        raise RunError(f"{trial} has no result.")
    return result
