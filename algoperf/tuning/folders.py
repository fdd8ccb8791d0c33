"""Where trials go, and what happens to the ones that are there already."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import algoperf
from algoperf.errors import InputError
from algoperf.run import provenance
from algoperf.run.plan import TrialPlan
from algoperf.run.result import Result
from algoperf.tuning import locks
from algoperf.tuning.request import Request


class Folders:
    """`<experiment_dir>/<experiment_name>/<workload>_<framework>/trial_<i>`, i from 1."""

    def __init__(self, request: Request, framework: str) -> None:
        self._request, root = request, request.experiment_dir.absolute()
        self.workload = root / request.experiment_name / f"{request.workload}_{framework}"
        if request.overwrite and not self.workload.resolve().is_relative_to(root.resolve()):
            raise InputError(f"--overwrite refused: {self.workload} links to outside {root}.")
        if self._existing() and not (request.overwrite or request.resume_last_run):
            raise InputError(
                f"{self._existing()[0]} exists. Pass --resume_last_run to go on with it, "
                "--overwrite to replace it, or another --experiment_name."
            )

    def trial(self, index: int) -> Path:
        return self.workload / f"trial_{index + 1}"

    def _existing(self) -> list[Path]:
        """A slice of a study leaves the other slices' trials alone."""
        if self._request.is_slice:
            return [path for i in self._request.trial_indices if (path := self.trial(i)).exists()]
        return sorted(p for p in self.workload.glob("trial_*") if p.name[6:].isdigit())

    def stored_seed(self) -> int | None:
        return first_stored_seed(self._existing() if self._request.resume_last_run else [])

    # A release may change a default. Trials that have begun keep the one that they had.

    def stored_default_targets(self) -> dict[str, Any]:
        record, flags = self._first_begun()
        then = json.loads(record.get("settings", "{}"))
        return {
            name: then[name]
            for name in then.keys() & {"target", "test_target"}
            if f"config.{name}" not in flags and name not in self._request.overrides
        }

    def stored_default_point(self) -> dict[str, Any] | None:
        record, flags = self._first_begun()
        was_default = not flags.get("tuning_search_space") and flags.get("num_tuning_trials") == 1
        return json.loads(record.get("hyperparameters", "null")) if was_default else None

    def _first_begun(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its metadata and its flags, if this request resumes."""
        for trial in self._existing() if self._request.resume_last_run else []:
            if record := _record(trial / "meta_data_0.json"):
                return record, _record(trial / "flags_0.json")
        return {}, {}

    def claim(self, plans: list[TrialPlan]) -> None:
        """Call this last, once all input is known to be good: it may delete results."""
        doomed = self._existing() if self._request.overwrite else []
        if running := next(filter(locks.is_running, doomed), None):
            raise locks.TrialIsRunningError.of(running)
        for path in doomed:
            with locks.holding(path):
                shutil.rmtree(path)
        for plan in plans:
            check_resumable(plan)
            Result.read(plan.folder)  # Raises if it is damaged.
        self.workload.mkdir(parents=True, exist_ok=True)


def first_stored_seed(trials: Iterable[Path]) -> int | None:
    records = (_record(trial / "meta_data_0.json") for trial in trials)
    return next((record["rng_seed"] for record in records if "rng_seed" in record), None)


def check_resumable(plan: TrialPlan) -> None:
    """Refuses a trial that began as something else."""
    if not (stored := _record(plan.folder / "meta_data_0.json")):
        return
    source, flags = plan.source, _record(plan.folder / "flags_0.json")
    now = plan.identity()
    stored.setdefault("precision", "float32")
    if source.algorithm:
        del now["submission_sha256"]
        # The first release recorded only the flag.
        is_same = source.name in PurePath(flags.get("submission_path", "")).parts
        stored.setdefault("algorithm", source.name if is_same else flags.get("submission_path"))
        now = {"algorithm": source.name} | now
    # A shipped algorithm's files change with an upgrade, and still read its old state.
    if not source.algorithm or stored.get("algoperf_version") == algoperf.__version__:
        files = stored.get("submission_files", {})
        stored |= {f"submission file {name}": digest for name, digest in files.items()}
        found = provenance.fingerprints(source, files)
        now |= {f"submission file {name}": digest for name, digest in found.items()}
    if "settings" in stored:  # The size of evaluation's batches changes no result.
        size = {"eval_batch_size": plan.settings.eval_batch_size}
        stored["settings"] = json.dumps(json.loads(stored["settings"]) | size, sort_keys=True)
    for name, value in now.items():
        if stored.get(name) != value:
            raise InputError(
                f"cannot resume {plan.folder}: its {name} was {stored.get(name)} and is now "
                f"{value}. Use the same again or another --experiment_name, or pass --overwrite."
            )


def _record(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot resume: {path} is damaged. Pass --overwrite.") from error
