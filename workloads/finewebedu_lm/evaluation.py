"""Loss and perplexity per token, a few windows at a time: a whole batch's logits take 53 GB."""

from typing import Any

import numpy as np

from algoperf import spec
from algoperf.workload.evaluation import OverBatches, with_exact
from algoperf.workload.workload import Workload
from workloads.datasets.finewebedu.rows import EvalWindows

LOGITS_AT_ONCE = 2**29


def _metrics(summed: np.ndarray, tokens: np.ndarray) -> dict[str, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        return {"loss": float(summed / tokens), "ppl": float(np.exp(summed / tokens))}


class Evaluator:
    def __init__(self, workload: Workload) -> None:
        def sums(logits: spec.Tensor, batch: spec.Batch) -> tuple[spec.Tensor, ...]:
            loss, exact = (
                workload.loss_fn(batch["targets"], logits, batch["weights"]),
                batch["exact"],
            )
            all_tokens = loss["summed"], loss["n_valid_examples"]
            return *all_tokens, (loss["per_example"] * exact).sum(), exact.sum()

        c, self._is_full = workload.settings.model, workload.scale == "full"
        self._sums = OverBatches(
            workload, sums, max(1, LOGITS_AT_ONCE // c.context // c.vocab_size)
        )

    def __call__(self, params: Any, state: Any, rows: EvalWindows, size: int) -> dict[str, float]:
        sums = self._sums(params, state, rows, size)
        exact = _metrics(*sums[2:])
        return (
            with_exact(_metrics(*sums[:2]), exact) if self._is_full and rows.is_official else exact
        )
