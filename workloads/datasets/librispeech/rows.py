"""Batches of utterances. They travel as int16 with lengths, a quarter of the official size."""

import functools
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.data.order import Epochs
from algoperf.data.rows import evenly_apart, padded
from algoperf.data.store import Ragged, Store
from algoperf.errors import InputError
from workloads.datasets import tokenizer
from workloads.speech.config import SpeechConfig

MOST_SAMPLES, MOST_TOKENS = 320_000, 256
SAMPLES_PER_OUTPUT_FRAME = 640


def _row_lengths(store: Store, config: SpeechConfig) -> tuple[int, int]:
    if not config.fit_rows_to_data:
        return MOST_SAMPLES, MOST_TOKENS
    splits = [split for split, count in store.examples.items() if count]
    samples, tokens = (
        max(int(store.ragged(f"{split}.{name}").lengths().max()) for split in splits)
        for name in ("audio", "tokens")
    )
    # As with 20 seconds, whole output frames, and padding where the convolutions look ahead.
    frames = samples // SAMPLES_PER_OUTPUT_FRAME + 2
    return min(frames * SAMPLES_PER_OUTPUT_FRAME, MOST_SAMPLES), tokens


def _rectangle(column: Ragged, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    values = np.zeros((len(rows), width), np.int16)
    for place, row in enumerate(map(column.__getitem__, rows)):
        values[place, : len(row)] = row
    return values, (column.offsets[rows + 1] - column.offsets[rows]).astype(np.int32)


class Utterances:
    def __init__(self, store: Store, config: SpeechConfig, split: str) -> None:
        self.tokenizer = tokenizer.Tokenizer(store.file(tokenizer.FILE_NAME).read_bytes())
        if (pieces := self.tokenizer.size) > config.vocab_size:
            raise InputError(
                f"{store.path} has {pieces} pieces and the model {config.vocab_size}. Prepare it "
                f"again for this --scale, or pass --config.model.vocab_size={pieces}."
            )
        self._store, self._split, self._widths = store, split, _row_lengths(store, config)

    @functools.cached_property
    def _columns(self) -> list[Ragged]:
        return [self._store.ragged(f"{self._split}.{name}") for name in ("audio", "tokens")]

    def _take(self, rows: np.ndarray) -> spec.Batch:
        audio, samples = _rectangle(self._columns[0], rows, self._widths[0])
        tokens, lengths = _rectangle(self._columns[1], rows, self._widths[1])
        return {"inputs": audio, "samples": samples, "targets": tokens, "tokens": lengths}


class TrainUtterances(Utterances):
    def __init__(self, store: Store, config: SpeechConfig, seed: int, batch_size: int) -> None:
        super().__init__(store, config, "train")
        self._order = Epochs(store.examples["train"], store.examples["train"], seed)

    def batch(self, start: int, count: int) -> spec.Batch:
        return self._take(self._order.take(start, count))


class EvalUtterances(Utterances):
    def __init__(self, store: Store, config: SpeechConfig, split: str, limit: int | None) -> None:
        super().__init__(store, config, split)
        self._chosen = evenly_apart(store.examples[split], limit)
        self.is_official = store.origin == "official"
        transcripts = [self._columns[1][row].tolist() for row in self._chosen]
        self.references = [*map(self.tokenizer.decode, transcripts)]
        self.tokens = sum(map(len, transcripts))

    def __len__(self) -> int:
        return len(self._chosen)

    def batch(self, start: int, count: int) -> spec.Batch:
        return padded(self._take(self._chosen[start : start + count]), count)


def expand(config: SpeechConfig, batch: spec.Batch, arrays: Any) -> spec.Batch:
    """Makes the official (values, paddings) pairs, all float32."""
    batch = dict(batch)
    for name, lengths in (("inputs", batch.pop("samples")), ("targets", batch.pop("tokens"))):
        places = arrays.constant(np.arange(batch[name].shape[1], dtype=np.int32))
        batch[name] = arrays.floats(batch[name]), arrays.floats(places >= lengths[:, None])
    return batch
