"""The shipped algorithms, found by name in `reference_algorithms/<group>/<name>/`."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

from algoperf.errors import InputError

PACKAGE = "reference_algorithms"


@dataclasses.dataclass(frozen=True)
class Algorithm:
    folder: Path

    def submission(self, framework: str) -> Path:
        return self.folder / framework / "submission.py"

    def summary(self) -> str:
        return str(self._module().__doc__).splitlines()[0]

    def default_point(self, step_hint: int) -> dict[str, Any]:
        point = dataclasses.asdict(self._module().Hyperparameters.default(step_hint))
        del point["micro_batches"]  # That depends on the machine.
        return point

    def check_points(self, points: list[dict[str, Any]], path: Path) -> None:
        for point in points:
            try:
                self._module().Hyperparameters.from_point(point)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    def _module(self) -> Any:
        group, name = self.folder.parts[-2:]
        return importlib.import_module(f"{PACKAGE}.{group}.{name}.hyperparameters")


def shipped_algorithms() -> dict[str, Algorithm]:
    root = Path(importlib.import_module(PACKAGE).__path__[0]).resolve()
    files = sorted(root.glob("*/*/hyperparameters.py"))
    return {file.parent.name: Algorithm(file.parent) for file in files}
