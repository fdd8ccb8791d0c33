"""Tokenizes sentence pairs once, in the order in which the official pipeline reads them.

Text is never held in memory, but for the tokenizer's 10 MB sample. Sorting takes 32 bytes a pair.
"""

import array
import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from algoperf import terminal
from algoperf.data import tfds
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets import tokenizer
from workloads.datasets.tokenizer import Tokenizer
from workloads.datasets.wmt import sources
from workloads.wmt.config import Config

Pair = tuple[str, str]
TRAIN_SHARDS = 16
PAIRS_PER_WRITE = 8192


def prepare(source: Path, writer: StoreWriter, config: Config) -> bool:
    if sources.is_tfds_folder(source):
        has_official_names = True
        splits = {name: _tfds_pairs(source, name) for name in sources.TFDS_FOLDERS}
    else:
        corpora = sources.find_corpora(source)
        has_official_names = corpora["train"][0].official_name is not None
        splits = {name: _sorted_pairs(name, each, writer.scratch) for name, each in corpora.items()}
    # The small splits are read first, so that a fault in them shows at once.
    splits = {name: _started(splits[name]) for name in ("validation", "test", "train")}

    if sources.is_tfds_folder(source) or (source / sources.TFDS_TOKENIZER).exists():
        pieces = Tokenizer.load(source / sources.TFDS_TOKENIZER)
    else:
        sample = _tokenizer_sample(splits["train"])
        splits["train"] = itertools.chain(sample, splits["train"])
        terminal.say(f"Learning up to {config.vocab_size:,} pieces from {len(sample):,} pairs")
        pieces = Tokenizer.train([line for pair in sample for line in pair], config.vocab_size)
    writer.append_bytes(tokenizer.FILE_NAME, pieces.model)
    for name in sources.OFFICIAL_EXAMPLES:
        _write_split(writer, name, splits[name], pieces, config.max_length)

    # Not exactly equal, since readers differ on a few lines that hold only a carriage return.
    official = sources.OFFICIAL_EXAMPLES.items()
    has_official_size = all(math.isclose(writer.examples[s], n, rel_tol=1e-4) for s, n in official)
    return has_official_names and has_official_size and pieces.size == Config.vocab_size


def _started(pairs: Iterator[Pair]) -> Iterator[Pair]:
    return itertools.chain([next(pairs)], pairs)


def _tfds_pairs(source: Path, split: str) -> Iterator[Pair]:
    folder, pair = source / sources.TFDS_FOLDERS[split], None
    for example in tfds.read_split(folder, split):
        yield (pair := (example["de"].decode(), example["en"].decode()))
    if pair is None:
        raise InputError(f"the {split} split in {folder} is empty.")


def _sorted_pairs(split: str, corpora: list[sources.Corpus], scratch: Path) -> Iterator[Pair]:
    """Spools the text to disk, then reads it back in TFDS's order, which mixes the corpora."""
    keys, ends = array.array("Q"), array.array("q", [0])
    with tempfile.TemporaryFile(dir=scratch, buffering=0) as spool:
        for corpus in corpora:
            before, pairs = len(keys), corpus.pairs()
            with terminal.counter(f"Reading {corpus.german}", "pairs") as advance:
                while chunk := list(itertools.islice(pairs, PAIRS_PER_WRITE)):
                    records = [f"{german}\n{english}".encode() for _, german, english in chunk]
                    for (index, _, _), record in zip(chunk, records, strict=True):
                        # A user's pairs are numbered as kept, so blank lines change nothing.
                        name = corpus.official_name
                        keys.append(
                            tfds.sort_key(split, f"{name}/0/{index}" if name else str(len(keys)))
                        )
                        ends.append(ends[-1] + len(record))
                    spool.write(b"".join(records))
                    advance(len(chunk))
            if len(keys) == before:
                raise InputError(
                    f"the {split} corpus is empty: no line has text in both {corpus.german} "
                    f"and {corpus.english}."
                )
        for index in tfds.read_order(keys, TRAIN_SHARDS if split == "train" else 1):
            spool.seek(ends[index])
            german, english = spool.read(ends[index + 1] - ends[index]).decode().split("\n")
            yield german, english


def _tokenizer_sample(pairs: Iterator[Pair]) -> list[Pair]:
    sample, size = [], 0
    while size < tokenizer.SAMPLE_BYTES and (pair := next(pairs, None)):
        sample.append(pair)
        size += sum(len(line.encode()) + 1 for line in pair)
    return sample


def _write_split(
    writer: StoreWriter, split: str, pairs: Iterator[Pair], pieces: Tokenizer, max_length: int
) -> None:
    """Long pairs are stored too, since a run may choose longer rows."""
    count = too_long = 0
    id_type = np.uint16 if pieces.size <= 2**16 else np.uint32
    with terminal.counter(f"Tokenizing {split}", "pairs") as advance:
        while chunk := list(itertools.islice(pairs, PAIRS_PER_WRITE)):
            longest = np.zeros(len(chunk), int)
            for side, lines in zip(("inputs", "targets"), zip(*chunk, strict=True), strict=True):
                ids = pieces.encode(lines)
                lengths = np.array([len(sentence) for sentence in ids])
                values = np.fromiter(itertools.chain.from_iterable(ids), id_type, lengths.sum())
                writer.append_ragged(f"{split}.{side}", values, lengths)
                longest = np.maximum(longest, lengths)
            count, too_long = count + len(chunk), too_long + int((longest > max_length).sum())
            advance(len(chunk))
    writer.examples[split] = count
    left_out = f"; runs leave out {too_long:,} with over {max_length} tokens" if too_long else ""
    terminal.say(f"{split}: {count:,} pairs{left_out}")
