"""Teacher-forced loss and accuracy, and BLEU of the beam search's translations.

Sentences are sorted by length and each batch is cut to its longest, so little padding is computed.
"""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sacrebleu.metrics.bleu import BLEU

from algoperf import spec
from algoperf.backend import FRAMEWORKS
from algoperf.ranks import team
from algoperf.workload.workload import Workload
from workloads.datasets.tokenizer import EOS
from workloads.datasets.wmt.rows import SingleRows
from workloads.wmt.beam_search import beam_search

NARROWEST_BATCH = 32


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


class Evaluator:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._config = workload, workload.settings.model
        self._sums = workload.backend.for_evaluation(self._token_sums)
        module = f"workloads.wmt.{FRAMEWORKS[workload.framework]}_decoder"
        self._decoder = importlib.import_module(module).Decoder
        self._scorers: dict[SingleRows, BLEU] = {}

    def __call__(self, params: Any, state: Any, rows: SingleRows, size: int) -> dict[str, float]:
        backend, ranks = self._workload.backend, team.current()
        sums, own, own_params = [], dict[int, list[int]](), backend.for_this_rank(params)
        for indices, batch in self._batches(rows, size):
            sums.append(self._sums(params, state, self._workload.to_device(batch)))
            # A search takes its own course, so each rank does its own. Filler rows come last,
            # where `zip` leaves them out.
            own.update(zip(indices, self.translate(own_params, batch["inputs"]), strict=False))
            ranks.work_done += 1
        terms = [[float(backend.gather(term)) for term in each] for each in sums]
        loss, hits, tokens = np.sum(terms, axis=0)
        translations = {index: ids for part in ranks.gather(own) for index, ids in part.items()}
        # As in the official logs, a translation that never ends is cut to its first token.
        ended = (ids if EOS in ids else ids[:1] for _, ids in sorted(translations.items()))
        bleu = self._scorer(rows).corpus_score([*map(rows.tokenizer.decode, ended)], None)
        return {"loss": loss / tokens, "accuracy": hits / tokens, "bleu": bleu.score}

    def translate(self, params: Any, inputs: np.ndarray) -> list[list[int]]:
        """Takes padded source sentences. A row of zeros is a filler and gets no translation."""
        decoder = self._decoder(self._config, params, inputs)
        return beam_search(decoder, inputs.max(axis=1) > 0, self._config.max_length)

    def _token_sums(self, params: Any, state: Any, batch: spec.Batch) -> tuple[Any, Any, Any]:
        mode, targets, weights = spec.ForwardPassMode.EVAL, batch["targets"], batch["weights"]
        logits, _ = self._workload.model_fn(params, batch, state, mode, None, False)
        loss = self._workload.loss_fn(targets, logits, weights)
        hits = (logits.argmax(-1) == targets) * weights
        return loss["summed"], hits.sum(), loss["n_valid_examples"]

    def _batches(self, rows: SingleRows, size: int) -> Iterator[tuple[np.ndarray, spec.Batch]]:
        """Yields this rank's rows. Sizes are powers of two, so that JAX compiles few shapes."""
        lengths, ranks = rows.lengths(), team.current()
        by_length, devices = (
            np.argsort(lengths, kind="stable"),
            len(self._workload.backend.devices()),
        )
        size = min(size, devices * _power_of_two(-(-len(rows) // devices)))
        for start in range(0, len(rows), size):
            indices = by_length[start : start + size]
            width = _power_of_two(max(int(lengths[indices[-1]]), NARROWEST_BATCH))
            own = indices[ranks.rank :: ranks.size]
            yield own, rows.padded(own, size // ranks.size, min(width, self._config.max_length))

    def _scorer(self, rows: SingleRows) -> BLEU:
        if rows not in self._scorers:
            # `force` only silences a warning about text that looks tokenized.
            self._scorers[rows] = BLEU(references=[rows.references()], force=True)
        return self._scorers[rows]
