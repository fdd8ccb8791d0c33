"""The CTC loss per token, and the word error rate of greedy decoding."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from algoperf import spec
from algoperf.workload.evaluation import OverBatches, with_exact
from algoperf.workload.workload import Workload
from workloads.datasets.librispeech.rows import EvalUtterances

UTTERANCES_AT_ONCE = 64  # The first convolution's output takes 82 MB for each.


def official_words(text: str) -> list[str]:
    """The targets were set on the words of a printed TensorFlow tensor, not of the text."""
    return f"tf.Tensor({text.encode()!r}, shape=(), dtype=string)".split()


def word_errors(
    heard: Sequence[str], said: Sequence[str], words: Callable[[str], list[str]] = str.split
) -> tuple[int, int]:
    """Returns the summed edit distance, and how many words were said."""
    pairs = [(words(a), words(b)) for a, b in zip(heard, said, strict=True)]
    return sum(Levenshtein.distance(*pair) for pair in pairs), sum(len(b) for _, b in pairs)


def collapse(best: np.ndarray) -> list[int]:
    """From each frame's best token to a transcript: merges repeats, then deletes blanks."""
    return [int(token) for token in best[(np.diff(best, prepend=0) != 0) & (best != 0)]]


class Evaluator:
    def __init__(self, workload: Workload) -> None:
        def read(outputs: spec.Tensor, batch: spec.Batch) -> tuple[spec.Tensor, ...]:
            logits, paddings = outputs
            loss = workload.loss_fn(batch["targets"], outputs, batch["weights"])["summed"]
            return loss, logits.argmax(-1) * (paddings == 0)

        self._read = OverBatches(workload, read, UTTERANCES_AT_ONCE)
        self._is_full = workload.scale == "full"

    def __call__(
        self, params: Any, state: Any, rows: EvalUtterances, size: int
    ) -> dict[str, float]:
        def rate(words: Callable[[str], list[str]]) -> dict[str, float]:
            errors, total = word_errors(heard, rows.references, words)
            return {"wer": errors / max(total, 1)}

        summed, best = self._read(params, state, rows, size)
        heard = [rows.tokenizer.decode(collapse(frames)) for frames in best[: len(rows)]]
        loss = {"ctc_loss": float(summed) / rows.tokens}
        if self._is_full and rows.is_official:
            return loss | with_exact(rate(official_words), rate(str.split))
        return loss | rate(str.split)
