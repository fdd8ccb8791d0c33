"""Loss, accuracy and mean average precision, over the labels that are not missing."""

import math
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.workload.evaluation import OverBatches, with_exact
from algoperf.workload.workload import Workload
from workloads.datasets.ogbg.rows import EvalGraphs

GRAPHS_AT_ONCE, GRAPHS_ON_CPU = 4096, 128  # A CPU is fastest on what fits in its cache.


def average_precision(scores: np.ndarray, labels: np.ndarray) -> float:
    """The mean, over the positives, of the precision at their scores. So ties form one step."""
    everything, positives = np.sort(scores), np.sort(scores[labels])
    hits = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(hits / (len(everything) - np.searchsorted(everything, positives))))


def metrics(logits: np.ndarray, losses: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Takes [graph, task] arrays, and each graph's summed loss. A missing label is negative."""
    known, positive = labels >= 0, labels > 0
    # Logits rank as their probabilities do, but for ties that only rounding would make.
    tasks = zip(*(np.ascontiguousarray(x.T) for x in (logits, positive, known)), strict=True)
    precisions = [average_precision(z[mask], y[mask]) for z, y, mask in tasks if y.any()]
    has_precision = precisions and np.isfinite(logits).all()
    return {
        "accuracy": float(np.mean(((logits > 0) == positive)[known])),
        "loss": float(losses.sum(dtype=np.float64) / known.sum()),
        "mean_average_precision": float(np.mean(precisions)) if has_precision else math.nan,
    }


class Evaluator:
    def __init__(self, workload: Workload) -> None:
        def per_graph(logits: spec.Tensor, batch: spec.Batch) -> tuple[spec.Tensor, ...]:
            loss = workload.loss_fn(batch["targets"], logits, batch["weights"])
            return logits, loss["per_example"].sum(-1), batch["is_real"]

        most = GRAPHS_ON_CPU if workload.backend.on_cpu() else GRAPHS_AT_ONCE
        self._per_graph = OverBatches(workload, per_graph, most)
        self._is_full = workload.scale == "full"

    def __call__(self, params: Any, state: Any, rows: EvalGraphs, size: int) -> dict[str, float]:
        logits, losses, is_real = self._per_graph(params, state, rows, size)
        columns = logits[is_real], losses[is_real], rows.labels()
        if self._is_full and (count := rows.officially_evaluated()):
            return with_exact(metrics(*(x[:count] for x in columns)), metrics(*columns))
        return metrics(*columns)
