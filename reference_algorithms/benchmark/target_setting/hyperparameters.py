"""The point that set each workload's target (Dahl et al. 2023, arXiv 2306.07179).

It is tuned for that one workload, and so is no legal submission. The rule is `adamw`, `nadamw`,
`momentum` or `nesterov`, with a schedule over three quarters of the step hint. A variant takes its
base workload's point, and a workload that has none takes the qualification baseline's.
"""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from algoperf.baseline import StepOptions
from algoperf.workload.flavors import V0_5
from reference_algorithms.paper_baselines.adamw import hyperparameters as adamw
from reference_algorithms.paper_baselines.momentum import hyperparameters as momentum
from reference_algorithms.paper_baselines.nadamw import hyperparameters as nadamw

BATCH_SIZES = {"imagenet_vit_glu": 512}
STEP_HINT_FACTOR = 0.75
RULES = {"adamw": adamw, "nadamw": nadamw, "momentum": momentum, "nesterov": momentum}


@dataclasses.dataclass(frozen=True)
class Hyperparameters(StepOptions):
    """Nothing is left to tune, so the trials of a study differ only in their seeds."""

    label_smoothing: float | None = None  # type: ignore[assignment]  # None is the point's.

    def point(self, workload: Any) -> tuple[str, Any, int]:
        """Returns the rule's name, its hyperparameters and the length of its schedule."""
        base, steps = workload.definition.base, math.floor(STEP_HINT_FACTOR * workload.step_hint)
        points = json.loads(Path(__file__).with_name("points.json").read_bytes())
        point = points.get(base, {"rule": "nadamw"})
        if warmup := point.pop("warmup_steps", None):
            if workload.scale == "mini":  # The same share of the run as it was tuned with.
                warmup = warmup * workload.step_hint // V0_5.budgets[base].step_hint
            point["warmup_factor"] = (warmup + 0.5) / max(steps, 1)  # Schedules round down.
            point["one_minus_beta1"] = 1 - point.pop("beta1")
            point = {"dropout_rate": None, "label_smoothing": 0.0} | point
        rule = point.pop("rule")
        given = {name: value for name, value in vars(self).items() if value is not None}
        return rule, RULES[rule].Hyperparameters.from_point(point | given), steps
