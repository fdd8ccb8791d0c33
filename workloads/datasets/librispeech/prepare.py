"""Decodes the audio once, to one int16 column a split, and tokenizes the transcripts."""

import functools
import itertools
import math
from pathlib import Path

import numpy as np

from algoperf import terminal
from algoperf.data.threads import parallel_map
from algoperf.data.writer import StoreWriter, signature
from algoperf.errors import InputError
from workloads.datasets import tokenizer
from workloads.datasets.librispeech import sources
from workloads.datasets.librispeech.rows import MOST_SAMPLES, MOST_TOKENS
from workloads.datasets.librispeech.sources import Utterance
from workloads.datasets.tokenizer import Tokenizer
from workloads.speech.config import SpeechConfig
from workloads.speech.features import SAMPLE_RATE

OFFICIAL_EXAMPLES = {"train": 263_840, "validation": 5_348, "test": 2_472}
MOST_CHARACTERS = 256
UTTERANCES_PER_PART = 128


def prepare(source: Path, writer: StoreWriter, config: SpeechConfig) -> bool:
    splits = sources.find_splits(source, writer.scratch)
    if sources.made_by_official_setup(source):
        pieces = Tokenizer.load(source / sources.OFFICIAL_TOKENIZER)
    else:
        pieces = Tokenizer.train(_tokenizer_sample(splits["train"]), config.vocab_size)
    parts = [
        (split, splits[split][first : first + UTTERANCES_PER_PART])
        for split in ("validation", "test", "train")
        for first in range(0, len(splits[split]), UTTERANCES_PER_PART)
    ]

    def key(part: tuple[str, list[Utterance]]) -> object:
        return part, signature(*(each.audio for each in part[1])), part is parts[0] and pieces.model

    with terminal.counter("Decoding", "utterances", sum(map(len, splits.values()))) as advance:
        for split, utterances in writer.remaining(parts, key):
            kept = [x for x in parallel_map(functools.partial(_read, pieces), utterances) if x]
            for name, rows in zip(("audio", "tokens"), zip(*kept, strict=True), strict=False):
                lengths = np.array([*map(len, rows)])
                writer.append_ragged(f"{split}.{name}", np.concatenate(rows), lengths)
            writer.examples[split] = writer.examples.get(split, 0) + len(kept)
            advance(len(utterances))
    writer.append_bytes(tokenizer.FILE_NAME, pieces.model)

    for split in OFFICIAL_EXAMPLES:
        count, limits = writer.examples.setdefault(split, 0), "over 20 seconds or 256 characters"
        if not count and split != "test":
            raise InputError(f"all {split} utterances in {source} are {limits}.")
        terminal.say(f"{split}: {count:,} utterances; {len(splits[split]) - count:,} are {limits}")
    # Not exactly equal: the official counts are known to be off by a few.
    official = OFFICIAL_EXAMPLES.items()
    has_official_size = all(math.isclose(writer.examples[s], n, abs_tol=8) for s, n in official)
    return has_official_size and pieces.size == SpeechConfig.vocab_size


def _tokenizer_sample(train: list[Utterance]) -> list[str]:
    first = [each for each in train if each.subset == sources.OFFICIAL_SUBSETS["train"][0]]
    lines = [each.text or "" for each in first or train]
    sizes = itertools.accumulate(map(len, lines))
    return [line for line, size in zip(lines, sizes, strict=True) if size <= tokenizer.SAMPLE_BYTES]


def _read(pieces: Tokenizer, utterance: Utterance) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the samples and the tokens, unless the utterance is too long."""
    path = utterance.audio
    try:
        if utterance.text is None:
            audio = _stored_integers(path, -(2**15), 2**15)
            path = path.with_name(f"{utterance.name}_targets.npy")
            tokens = _stored_integers(path, 0, pieces.size)
        elif len(utterance.text) > MOST_CHARACTERS:
            return None
        else:
            audio, tokens = _decode(path), np.array(pieces.encode([utterance.text])[0], np.int16)
    except (OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error} Replace it, or unlist it.") from error
    return (audio, tokens) if len(audio) <= MOST_SAMPLES and len(tokens) <= MOST_TOKENS else None


def _decode(path: Path) -> np.ndarray:
    import soundfile

    with soundfile.SoundFile(path) as file:
        if (file.samplerate, file.channels) != (SAMPLE_RATE, 1):
            found = f"{file.channels} channels at {file.samplerate} Hz"
            raise ValueError(f"it has {found}, and must have one at {SAMPLE_RATE} Hz.")
        wanted = min(file.frames, MOST_SAMPLES + 1)
        audio: np.ndarray = file.read(wanted, "int16")
    if not 0 < len(audio) == wanted:
        raise ValueError("it is empty or truncated.")
    return audio


def _stored_integers(path: Path, least: int, end: int) -> np.ndarray:
    values = np.load(path, allow_pickle=False).ravel()
    if values.dtype.kind != "i" or not len(values) or values.min() < least or values.max() >= end:
        raise ValueError(f"it must hold integers from {least} to {end - 1}.")
    return values.astype(np.int16)
