"""A workload is a value. Variants and scales are `dataclasses.replace` on it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from algoperf import spec
from algoperf.data.dataset import Dataset
from algoperf.errors import InputError
from algoperf.workload.flavors import FLAVORS, Budget, Flavor

SCALES = ("mini", "full")


@dataclasses.dataclass(frozen=True)
class Scale:
    model: Any  # A frozen dataclass that the model files and the data set understand.
    baseline_batch_size: int
    eval_batch_size: int
    eval_train_examples: int
    # They hold for the built-in data at mini scale, and for the official data at full scale.
    # For the shipped workloads, the registry fills them in from its two tables.
    target: float | None = None
    test_target: float | None = None


@dataclasses.dataclass(frozen=True)
class Definition:
    name: str
    base: str  # The workload that this one is a variant of, or its own name.
    package: str  # Holds `jax_model` and `torch_model`.
    dataset: Dataset
    loss: str  # A key of the backends' `losses`, or the name of a function in the model files.
    loss_type: spec.LossType
    metric: str
    higher_is_better: bool
    default_dropout: float
    # Takes the workload. Returns a function from the parameters, the model state, the rows of a
    # split and a batch size to the metrics. It is kept, so it compiles once for all splits.
    evaluator: Callable[[Any], Callable[[Any, Any, Any, int], dict[str, float]]]
    full: Scale
    mini: Scale
    mini_rows: int  # The step hint at mini scale is this many rows, whatever the batch size.
    unscored_budget: Budget | None = None  # For a workload that no flavor scores.
    constants: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Such as `train_mean`.
    output_type: spec.LossType | None = None  # What the outputs are, if not `loss_type`'s.
    # What the logs have in the test columns of a workload that has no test split.
    test_placeholders: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def budget(self, flavor: Flavor) -> Budget:
        budget = self.unscored_budget or flavor.budgets.get(self.base)
        if budget is None:
            having = [name for name, other in FLAVORS.items() if self.base in other.budgets]
            fix = f"Pass --flavor {having[-1]}." if having else "Give it an `unscored_budget`."
            raise InputError(f"{self.name} is not part of flavor {flavor.name}. {fix}")
        return budget

    def scale(self, name: str) -> Scale:
        return {"mini": self.mini, "full": self.full}[name]

    def variant(self, suffix: str, **model: Any) -> "Definition":
        """Returns this workload with other model settings, and so without its targets."""

        def change(scale: Scale) -> Scale:
            changed = dataclasses.replace(scale.model, **model)
            return dataclasses.replace(scale, model=changed, target=None, test_target=None)

        return dataclasses.replace(
            self, name=f"{self.name}_{suffix}", full=change(self.full), mini=change(self.mini)
        )

    def with_mini_model(self, **model: Any) -> "Definition":
        """For a variant whose change of sizes must be scaled down too."""
        changed = dataclasses.replace(self.mini.model, **model)
        return dataclasses.replace(self, mini=dataclasses.replace(self.mini, model=changed))

    def with_baseline_batch_size(self, size: int) -> "Definition":
        """The mini size shrinks with it, so a submission's is scaled as for the base workload."""
        shrunk = self.mini.baseline_batch_size * size // self.full.baseline_batch_size
        return dataclasses.replace(
            self,
            full=dataclasses.replace(self.full, baseline_batch_size=size),
            mini=dataclasses.replace(self.mini, baseline_batch_size=shrunk),
        )

    def meets(self, value: float, target: float | None) -> bool:
        """The one rule for a hit: equal counts, NaN does not."""
        if target is None:
            return False
        return value >= target if self.higher_is_better else value <= target
