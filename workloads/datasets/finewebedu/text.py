"""Tokenizes the `text` column of Parquet files, in source order, into temporary files."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers

from algoperf import terminal
from algoperf.data.archives import is_hidden
from algoperf.data.store import Ragged
from algoperf.data.writer import StoreWriter, signature
from algoperf.errors import InputError
from workloads.datasets import tokenizer
from workloads.datasets.finewebedu.downloads import GPT2, TOKENIZER
from workloads.finewebedu_lm.config import GPT2_TOKENS, Config

END_OF_TEXT = "<|endoftext|>"
DOCUMENTS_AT_ONCE = 1024
SAMPLE_LINE = 1000  # SentencePiece skips longer lines when it learns.


class Encoder(NamedTuple):
    encode: Callable[[Sequence[str]], list[list[int]]]  # It ends each document with a marker.
    size: int
    identity: bytes


def find_files(source: Path) -> dict[Path, int]:
    """Returns how many documents each file has."""
    found = sorted(source.rglob("*.parquet"))
    counts = {}
    for path in (x for x in found if not any(map(is_hidden, x.relative_to(source).parts))):
        try:
            with pq.ParquetFile(path) as file:
                schema, counts[path] = file.schema_arrow, file.metadata.num_rows
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {path}: {error} Download or copy it again.") from error
        if "text" not in schema.names or "string" not in str(schema.field("text").type):
            raise InputError(f"{path} has no column `text` of strings.")
    if not counts:
        raise InputError(
            f"{source} has neither .parquet files nor the official setup's train/ and val/. "
            "Pass --download to fetch FineWeb-Edu."
        )
    return counts


def _chunks(path: Path) -> Iterator[list[str | None]]:
    done = 0
    try:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(DOCUMENTS_AT_ONCE, columns=["text"]):
                yield batch["text"].to_pylist()
                done += len(batch)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged after row {done:,}: {error}") from error


def choose_encoder(source: Path, config: Config, paths: list[Path], train: np.ndarray) -> Encoder:
    if config.tokenizer is None and config.vocab_size != GPT2_TOKENS:
        return _learn(paths, train, config.vocab_size)
    name = config.tokenizer or str(source)
    path = Path(name).expanduser()
    path = path / TOKENIZER.name if path.is_dir() else path
    try:
        if path.is_file():
            loaded = tokenizers.Tokenizer.from_file(path).compile()
        else:  # The Hub is contacted only for a name that the user gave.
            name, is_default = config.tokenizer or GPT2, config.tokenizer is None
            loaded = tokenizers.Tokenizer.from_pretrained(
                name, local_files_only=is_default
            ).compile()
    except Exception as error:  # The Hub's client has many kinds, with no common base.
        raise InputError(
            f"cannot load the tokenizer {name} ({type(error).__name__}). To download GPT-2's, pass "
            f"--config.model.tokenizer={GPT2}; or pass a folder that has a {TOKENIZER.name}."
        ) from error
    end, size = loaded.token_to_id(END_OF_TEXT), loaded.get_vocab_size()
    if end is None or size > config.vocab_size:
        raise InputError(
            f"the tokenizer {name} must have {END_OF_TEXT} and at most model.vocab_size = "
            f"{config.vocab_size:,} tokens. It has {size:,}."
        )

    def encode(texts: Sequence[str]) -> list[list[int]]:
        found = loaded.encode_batch(texts, add_special_tokens=False, padding=None, truncation=None)
        return [[*each.ids, end] for each in found]

    return Encoder(encode, size, repr(sorted(loaded.get_vocab().items())).encode())


def _learn(paths: list[Path], train: np.ndarray, size: int) -> Encoder:
    texts = (text for path in paths for chunk in _chunks(path) for text in chunk)
    is_train = np.bincount(train).astype(bool)
    sample, total = list[str](), 0
    for text in filter(None, itertools.compress(texts, is_train)):
        sample += [text[first : first + SAMPLE_LINE] for first in range(0, len(text), SAMPLE_LINE)]
        if (total := total + len(text)) > tokenizer.SAMPLE_BYTES // 10:
            break
    # Web text has thousands of rare characters, which would leave no room for other pieces.
    pieces = tokenizer.Tokenizer.train(sample, size, coverage=0.9995)
    return Encoder(pieces.encode, pieces.size, pieces.model)


def tokenize(files: dict[Path, int], encoder: Encoder, writer: StoreWriter) -> list[Ragged]:
    """Returns each file's documents, memory-mapped. An empty document has no tokens."""
    stems = {path: writer.scratch / str(index) for index, path in enumerate(files)}
    identity = hashlib.sha256(encoder.identity).hexdigest()
    with terminal.counter("Tokenizing", "documents", sum(files.values())) as advance:
        for path in writer.remaining([*files], lambda path: (signature(path), identity)):
            lengths: list[int] = []
            with stems[path].open("wb") as file:
                for chunk in _chunks(path):
                    encoded = iter(encoder.encode([text for text in chunk if text]))
                    ids = [next(encoded) if text else [] for text in chunk]
                    file.write(np.fromiter(itertools.chain(*ids), np.uint16).tobytes())
                    lengths += map(len, ids)
                    advance(len(chunk))
                file.write(bytes(2))  # An empty file cannot be mapped.
                file.flush()
                os.fsync(file.fileno())
            np.save(stems[path].with_suffix(".npy"), np.array(lengths, np.int64))
    return [
        Ragged.from_lengths(np.asarray(np.memmap(stem, np.uint16, "r")), np.load(f"{stem}.npy"))
        for stem in stems.values()
    ]
