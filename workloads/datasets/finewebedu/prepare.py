"""Writes each split as one stream of uint16 tokens, and marks the validation text not in train."""

import array
import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from algoperf import terminal
from algoperf.data.store import Ragged
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets.finewebedu import saves
from workloads.finewebedu_lm.config import GPT2_TOKENS, Config

OFFICIAL_DOCUMENTS, TRAIN_SHARE = 9_672_101, 0.9
DOCUMENTS_PER_WRITE = 4096


def prepare(source: Path, writer: StoreWriter, config: Config) -> bool:
    splits: dict[str, Iterable[np.ndarray]]
    if is_saved := saves.made_by_official_setup(source):
        splits = {split: saves.documents(source / name) for split, name in saves.FOLDERS.items()}
    else:
        splits, is_official = _split_text(source, writer, config)
    train, validation = (_write(writer, split, splits[split], config) for split in saves.FOLDERS)
    is_unseen = ~np.isin(validation, train)
    if not is_unseen.any():
        raise InputError(f"every validation document in {source} is also a training document.")
    writer.append("validation.is_unseen", is_unseen)
    writer.examples["test"] = 0
    terminal.say(f"{is_unseen.mean():.0%} of the validation documents are not in train")
    if is_saved:  # The official setup pins no revision of the data.
        return math.isclose(len(train) + len(validation), OFFICIAL_DOCUMENTS, rel_tol=0.01)
    return is_official


def _split_text(
    source: Path, writer: StoreWriter, config: Config
) -> tuple[dict[str, Iterable[np.ndarray]], bool]:
    from workloads.datasets.finewebedu import text  # Only here are its libraries needed.

    files = text.find_files(source)
    total, rng = sum(files.values()), np.random.default_rng(0)
    if total < 2:
        raise InputError(f"{source} needs at least two documents, as some are held out.")
    train, validation = np.split(rng.permutation(total), [int(TRAIN_SHARE * total)])
    encoder = text.choose_encoder(source, config, [*files], train)
    if is_official := (total, encoder.size) == (OFFICIAL_DOCUMENTS, GPT2_TOKENS):
        # The target was set on splits that were drawn independently, and so overlap.
        validation = rng.permutation(total)[len(train) :]
    parts = text.tokenize(files, encoder, writer)
    return {"train": _take(parts, train), "validation": _take(parts, validation)}, is_official


def _take(parts: list[Ragged], documents: np.ndarray) -> Iterator[np.ndarray]:
    firsts = np.cumsum([0, *(len(part.offsets) - 1 for part in parts)])
    owners = np.searchsorted(firsts, documents, side="right") - 1
    return (parts[part][row] for part, row in zip(owners, documents - firsts[owners], strict=True))


def _write(
    writer: StoreWriter, split: str, documents: Iterable[np.ndarray], config: Config
) -> np.ndarray:
    """Returns a hash of each document."""
    remaining, hashes, tokens, largest = filter(len, documents), array.array("Q"), 0, 0
    with terminal.counter(f"Writing {split}", "documents") as advance:
        while chunk := list(itertools.islice(remaining, DOCUMENTS_PER_WRITE)):
            ids = np.concatenate(chunk)
            writer.append_ragged(f"{split}.tokens", ids, np.array([*map(len, chunk)]))
            hashes.frombytes(b"".join(hashlib.sha256(each.data).digest()[:8] for each in chunk))
            tokens, largest = tokens + len(ids), max(largest, int(ids.max()))
            advance(len(chunk))
    writer.append(f"{split}.largest_id", np.array([largest], np.uint16))
    writer.examples[split] = windows = tokens // (config.context + 1)
    if not windows:
        raise InputError(
            f"the {split} split has {tokens:,} tokens, fewer than one window of "
            f"{config.context + 1:,}. Add text, or lower --config.model.context."
        )
    terminal.say(f"{split}: {len(hashes):,} documents, {tokens:,} tokens")
    return np.frombuffer(hashes, np.uint64)
