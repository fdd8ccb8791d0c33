"""Loss curves, and how far rounding alone can move them.

Training amplifies rounding, by very different amounts on different workloads, so no one tolerance
fits. A curve is recorded with twins whose learning rate differs in the seventh digit. They round
differently, as another machine would, and their distance sets each step's tolerance.
"""

import csv
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from algoperf.documents import Document, is_number
from algoperf.errors import InputError
from algoperf.files import write_json
from algoperf.regression.findings import Finding
from algoperf.regression.runs import Cell, RunError, Runner, result_of

FORMAT_VERSION = 1
TWIN_FACTORS = 1 + 1e-6, 1 - 1e-6
MARGIN, LEAST_TOLERANCE = 8, 1e-4  # The second is relative to the loss.
EVAL_EXAMPLES = 32
Losses = dict[str, float]  # In order, by names such as "loss at step 20".


@dataclasses.dataclass(frozen=True)
class Curve:
    steps: int
    data: str  # Its fingerprint.
    losses: Losses
    tolerances: Sequence[float]

    @classmethod
    def of(cls, steps: int, data: str, losses: Losses, twins: Sequence[Losses]) -> "Curve":
        if any(twin.keys() != losses.keys() for twin in twins) or not all(
            math.isfinite(loss) for each in (losses, *twins) for loss in each.values()
        ):
            raise RunError("training diverged, so there is no curve to record.")
        gaps = (max(abs(twin[name] - loss) for twin in twins) for name, loss in losses.items())
        # A gap can be small by chance, and can open a little earlier than it did for the twins.
        widest = [*itertools.accumulate(gaps, max)]
        pairs = zip([*widest[1:], widest[-1]], losses.values(), strict=True)
        tolerances = [float(f"{MARGIN * gap + LEAST_TOLERANCE * abs(x):.2g}") for gap, x in pairs]
        return cls(steps, data, {k: float(f"{x:.7g}") for k, x in losses.items()}, tolerances)

    def compare(self, losses: Losses) -> tuple[bool, str]:
        worst = 0.0
        for (name, stored), tolerance in zip(self.losses.items(), self.tolerances, strict=True):
            if name not in losses:
                return False, f"there is no {name}."
            if not (share := abs(losses[name] - stored) / tolerance) <= 1:
                return False, f"the {name} is {losses[name]:.7g}, not {stored} ± {tolerance}."
            worst = max(worst, share)
        return True, f"{self.steps} steps, at most {worst:.0%} of the tolerance off."


def read_losses(trial: Path) -> Losses:
    losses = {}
    with (trial / "measurements.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            for name, cell in row.items():
                if cell and (name == "loss" or (name.startswith("validation/") and "loss" in name)):
                    losses[f"{name} at step {row['global_step']}"] = float(cell)
    return losses


def _run(run: Runner, cell: Cell, name: str, point: Mapping[str, Any], steps: int) -> Path:
    # At full scale the period is in seconds. Either way, only the ends are evaluated.
    settings = {"target": "none", "eval_period": 10**9, "eval_examples": EVAL_EXAMPLES}
    overrides = (f"--config.{field}={value}" for field, value in settings.items())
    return run(cell, name, point, 0, f"--max_global_steps={steps}", *overrides)


def record(run: Runner, cell: Cell, steps: int) -> Curve:
    point, twins = cell.default_point(), []
    trial = _run(run, cell, "curve", point, steps)
    for number, factor in enumerate(TWIN_FACTORS, 1):
        nudged = point | {"learning_rate": point["learning_rate"] * factor}
        twins.append(read_losses(_run(run, cell, f"twin_{number}", nudged, steps)))
    return Curve.of(steps, result_of(trial).data_fingerprint, read_losses(trial), twins)


def check(run: Runner, cell: Cell, curve: Curve) -> Finding:
    trial = _run(run, cell, "curve", cell.default_point(), curve.steps)
    holds, detail = curve.compare(read_losses(trial))
    if (data := result_of(trial).data_fingerprint) != curve.data:
        detail += f" The data differs too: {data}, not {curve.data}."
    return Finding(cell, "curve", "passed" if holds else "drifted", detail)


def read_curves(path: Path) -> dict[str, Curve]:
    if not path.exists():
        return {}
    document, curves = Document.read(path), {}
    if document.require("format_version", int) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer algoperf. Upgrade to read it.")
    for name, fields in document.require("curves", dict).items():
        entry = Document(fields, f"{path}, curve {name!r}")
        losses, tolerances = entry.require("losses", dict), entry.require("tolerances", list)
        are_numbers = all(map(is_number, [*losses.values(), *tolerances]))
        if not are_numbers or len(losses) != len(tolerances) or min(tolerances, default=0) <= 0:
            raise InputError(f"{entry.where} needs a tolerance above 0 for each loss.")
        steps, data = entry.require("steps", int), entry.require("data", str)
        curves[name] = Curve(steps, data, losses, tolerances)
    return curves


def add_curves(path: Path, new: Mapping[str, Curve]) -> None:
    curves = {name: vars(curve) for name, curve in sorted((read_curves(path) | dict(new)).items())}
    write_json(path, {"format_version": FORMAT_VERSION, "curves": curves})
