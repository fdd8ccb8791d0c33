"""Evaluation for metrics that are means over examples: masked sums over padded batches."""

import contextlib
from collections.abc import Callable
from typing import Any

from algoperf import spec
from algoperf.data.dataset import EvalRows
from algoperf.data.stream import Stream
from algoperf.workload.workload import Workload

# From the model's outputs and the batch to a value for each example, in either framework.
PerExample = Callable[[spec.Tensor, spec.Batch], spec.Tensor]


def accuracy(logits: spec.Tensor, batch: spec.Batch) -> spec.Tensor:
    return logits.argmax(-1) == batch["targets"]


class MeanEvaluator:
    """Gives the loss and the workload's metric."""

    def __init__(self, metric: PerExample, workload: Workload) -> None:
        self._metric, self._workload = metric, workload
        self._sums = workload.backend.for_evaluation(self._batch_sums)

    def __call__(self, params: Any, state: Any, rows: EvalRows, size: int) -> dict[str, float]:
        workload, devices = self._workload, len(self._workload.backend.devices())
        size = min(size, -(-len(rows) // devices) * devices)
        batches = Stream(lambda start: workload.to_device(rows.batch(start, size)), size, len(rows))
        with contextlib.closing(batches):
            sums = [self._sums(params, state, batch) for batch in batches]
        # Read only now, so that the device never waits for the host, and added in float64.
        loss, metric = (sum(map(float, terms)) / len(rows) for terms in zip(*sums, strict=True))
        return {"loss": loss, workload.target_metric_name: metric}

    def _batch_sums(self, params: Any, state: Any, batch: spec.Batch) -> tuple[Any, Any]:
        mode, weights = spec.ForwardPassMode.EVAL, batch["weights"]
        outputs, _ = self._workload.model_fn(params, batch, state, mode, None, False)
        loss = self._workload.loss_fn(batch["targets"], outputs, weights)
        return loss["summed"], (self._metric(outputs, batch) * weights).sum()
