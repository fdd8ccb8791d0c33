"""Runs a model over an evaluation split in padded batches, so that each example counts once."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.data.dataset import EvalRows
from algoperf.ranks import team
from algoperf.workload.workload import Workload

# From the model's outputs and the batch to a value for each example, in either framework.
PerExample = Callable[[spec.Tensor, spec.Batch], spec.Tensor]


class OverBatches:
    """Applies `function(outputs, batch)` on the devices, to at most `most_rows` on each at once.

    It returns a tuple of tensors, each a scalar or with a row for each of the batch's.
    """

    def __init__(
        self,
        workload: Workload,
        function: Callable[[spec.Tensor, spec.Batch], tuple[spec.Tensor, ...]],
        most_rows: int = sys.maxsize,
    ) -> None:
        def apply(params: Any, state: Any, batch: spec.Batch) -> tuple[spec.Tensor, ...]:
            mode = spec.ForwardPassMode.EVAL
            return function(workload.model_fn(params, batch, state, mode, None, False)[0], batch)

        self._workload, self._most_rows = workload, most_rows
        self._apply = workload.backend.for_evaluation(apply)

    def __call__(self, params: Any, state: Any, rows: EvalRows, size: int) -> list[Any]:
        """Returns each scalar's sum in float64, and each other tensor's rows end to end."""
        workload, devices = self._workload, len(self._workload.backend.devices())
        size = min(size, devices * self._most_rows, -(-len(rows) // devices) * devices)
        results = []
        with contextlib.closing(workload.batches(rows, size, len(rows))) as batches:
            for batch in batches:
                results.append(self._apply(params, state, batch))
                team.current().work_done += 1
        # Read only now, so that the device never waits for the host.
        columns = ([*map(workload.backend.gather, each)] for each in zip(*results, strict=True))
        return [np.concatenate(x) if x[0].ndim else np.sum(x, dtype=np.float64) for x in columns]


def accuracy(logits: spec.Tensor, batch: spec.Batch) -> spec.Tensor:
    return logits.argmax(-1) == batch["targets"]


class MeanEvaluator:
    """Gives the mean loss and, unless that is the workload's metric, the mean of `metric`.

    A CPU takes at most `rows_on_cpu` at once: it is fastest on what fits in its cache.
    """

    def __init__(
        self, metric: PerExample | None, workload: Workload, rows_on_cpu: int = sys.maxsize
    ) -> None:
        def sums(outputs: spec.Tensor, batch: spec.Batch) -> tuple[spec.Tensor, ...]:
            weights = batch["weights"]
            loss = workload.loss_fn(batch["targets"], outputs, weights)["summed"]
            return (loss, (metric(outputs, batch) * weights).sum()) if metric else (loss,)

        most_rows = rows_on_cpu if workload.backend.on_cpu() else sys.maxsize
        self._sums = OverBatches(workload, sums, most_rows)
        self._names = "loss", workload.definition.metric

    def __call__(self, params: Any, state: Any, rows: EvalRows, size: int) -> dict[str, float]:
        sums = zip(self._names, self._sums(params, state, rows, size), strict=False)
        return {name: float(total) / len(rows) for name, total in sums}


def with_exact(official: dict[str, float], exact: dict[str, float]) -> dict[str, float]:
    """Where a target was set on an unusual measure, the textbook one stands beside it."""
    return official | {f"exact_{name}": value for name, value in exact.items()}
