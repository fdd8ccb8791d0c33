"""Where trials go, and what happens to the ones that are there already."""

import json
import shutil
from pathlib import Path
from typing import Any

from algoperf.errors import InputError
from algoperf.run.plan import TrialPlan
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
        records = map(_first_metadata, self._existing() if self._request.resume_last_run else [])
        return next((record["rng_seed"] for record in records if "rng_seed" in record), None)

    def claim(self, plans: list[TrialPlan]) -> None:
        """Call this last, once all input is known to be good: it may delete results."""
        if self._request.overwrite:
            for path in self._existing():
                shutil.rmtree(path)
        for plan in plans:
            stored = _first_metadata(plan.folder)
            for name, value in plan.identity().items():
                if stored and stored.get(name) != value:
                    raise InputError(
                        f"cannot resume {plan.folder}: its {name} was {stored.get(name)} and is "
                        f"now {value}. Use the same again, or pass --overwrite."
                    )
        self.workload.mkdir(parents=True, exist_ok=True)


def _first_metadata(folder: Path) -> dict[str, Any]:
    path = folder / "meta_data_0.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot resume: {path} is damaged. Pass --overwrite.") from error
