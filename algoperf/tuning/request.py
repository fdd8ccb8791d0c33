"""What one `algoperf run` asks for. The fields are named as the flags are."""

import dataclasses
import re
from pathlib import Path, PurePath
from typing import Any

from algoperf.errors import InputError
from algoperf.run.plan import TrialOptions
from algoperf.tuning.search_space import Point

MAX_TRIALS = 100_000


@dataclasses.dataclass(frozen=True)
class Request:
    workload: str
    submission_path: str
    experiment_dir: Path
    experiment_name: str
    framework: str | None = None
    scale: str | None = None
    flavor: str = "v1.0"
    data_dir: Path | None = None
    overrides: dict[str, str] = dataclasses.field(default_factory=dict)
    workload_targets: Path | None = None
    tuning_search_space: Path | None = None
    num_tuning_trials: int = 1
    points: list[Point] | None = None  # One for each trial, in place of a search space. No flag.
    hparam_start_index: int | None = None
    hparam_end_index: int | None = None
    rng_seed: int | None = None
    overwrite: bool = False
    resume_last_run: bool = False
    options: TrialOptions = dataclasses.field(default_factory=TrialOptions)
    flags: dict[str, Any] = dataclasses.field(default_factory=dict)  # As given, for the record.

    def __post_init__(self) -> None:
        name = PurePath(self.experiment_name)
        if name.anchor or ".." in name.parts or not name.parts:
            raise InputError(
                f"--experiment_name {self.experiment_name!r} must be a folder inside "
                "--experiment_dir: not empty, not absolute, and without '..'."
            )
        if self.overwrite and self.resume_last_run:
            raise InputError("--overwrite deletes what --resume_last_run needs. Pass one of them.")
        if not 1 <= self.num_tuning_trials <= MAX_TRIALS:
            raise InputError(
                f"--num_tuning_trials is {self.num_tuning_trials}. Use 1 to {MAX_TRIALS}."
            )
        if self.options.self_tuning and (self.tuning_search_space or self.num_tuning_trials > 1):
            raise InputError(
                "--tuning_ruleset=self is one trial with no hyperparameters. Leave out "
                "--tuning_search_space and --num_tuning_trials."
            )
        count, chosen = self.num_tuning_trials, self.trial_indices
        if not 0 <= chosen.start < chosen.stop <= count:
            raise InputError(
                f"--hparam_start_index={chosen.start} and --hparam_end_index={chosen.stop} do not "
                f"fit --num_tuning_trials={count}. The start may be 0 to {count - 1}, and the end "
                f"above the start and at most {count}."
            )

    def changed(self, **fields: Any) -> "Request":
        """The record of the flags changes with them."""
        flags = self.flags | {name: x for name, x in fields.items() if name != "points"}
        flags |= {f"config.{name}": text for name, text in flags.pop("overrides", {}).items()}
        return dataclasses.replace(self, flags=flags, **fields)

    @property
    def trial_indices(self) -> range:
        end = self.num_tuning_trials if self.hparam_end_index is None else self.hparam_end_index
        return range(self.hparam_start_index or 0, end)

    @property
    def is_slice(self) -> bool:
        """Whether other jobs may run this study's other trials."""
        return len(self.trial_indices) < self.num_tuning_trials

    @property
    def study(self) -> int | None:
        """Official runs end the experiment's name with `study_<j>`."""
        found = re.search(r"(^|/)study_(\d+)(-[-\d]+)?/*$", self.experiment_name)
        return int(found[2]) if found else None
