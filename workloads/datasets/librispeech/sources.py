"""Lists the utterances of each split, in LibriSpeech's layout or in the official setup's."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from algoperf import terminal
from algoperf.data.archives import is_hidden, unpack
from algoperf.data.download import Download
from algoperf.data.text import TextFile
from algoperf.errors import InputError

OFFICIAL_TOKENIZER = "spm_model.vocab"
OFFICIAL_SUBSETS = {
    "train": ["train-clean-100", "train-clean-360", "train-other-500"],
    "validation": ["dev-clean", "dev-other"],
    "test": ["test-clean"],
}
PREFIXES = {"train": ("train",), "validation": ("dev", "val"), "test": ("test",)}
HELD_OUT_SPEAKERS = 0.1
DOWNLOADS = tuple(
    Download(f"https://www.openslr.org/resources/12/{subset}.tar.gz", size, sha256)
    for subset, size, sha256 in (
        (
            "dev-clean",
            337926286,
            "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
        ),
        (
            "dev-other",
            314305928,
            "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
        ),
        (
            "test-clean",
            346663984,
            "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
        ),
        (
            "train-clean-100",
            6387309499,
            "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
        ),
        (
            "train-clean-360",
            23049477885,
            "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
        ),
        (
            "train-other-500",
            30593501606,
            "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
        ),
    )
)


class Utterance(NamedTuple):
    name: str  # It begins with the speaker's and a hyphen.
    subset: str
    audio: Path
    text: str | None  # None where the official setup has stored its tokens.

    @property
    def speaker(self) -> str:
        return self.name.partition("-")[0]


def made_by_official_setup(folder: Path) -> bool:
    return any(path.with_suffix("").is_dir() for path in folder.glob("train*.csv"))


def find_splits(source: Path, scratch: Path) -> dict[str, list[Utterance]]:
    """A subset's name gives its split. What no subset gives is held out by speaker."""
    subsets, splits = _subsets(source), {}
    for split, prefixes in PREFIXES.items():
        names = sorted(name for name in subsets if name.startswith(prefixes))
        # The benchmark leaves test-other out.
        names = OFFICIAL_SUBSETS[split] if set(OFFICIAL_SUBSETS[split]) <= set(names) else names
        splits[split] = [x for name in names for x in _utterances(name, subsets[name], scratch)]
    if not splits["train"]:
        others = (
            name for name in sorted(subsets) if not name.startswith(sum(PREFIXES.values(), ()))
        )
        rest = [x for name in others for x in _utterances(name, subsets[name], scratch)]
        splits = {"train": [*rest, *splits["validation"], *splits["test"]]}
        splits["train"], splits["test"] = _hold_out(source, splits["train"], "test")
    if not splits.get("validation"):
        splits["train"], splits["validation"] = _hold_out(source, splits["train"], "validation")
    return splits


def _subsets(source: Path) -> dict[str, Path]:
    """Returns each subset's folder, its archive, or the official setup's list."""
    if made_by_official_setup(source):
        return {path.stem: path for path in source.glob("[!.]*.csv")}
    found = {path.name.removesuffix(".tar.gz"): path for path in source.glob("[!.]*.tar.gz")}
    top = source / "LibriSpeech" if (source / "LibriSpeech").is_dir() else source
    for folder in top.iterdir():
        if folder.is_dir() and not is_hidden(folder.name) and any(folder.rglob("*.trans.txt")):
            found[folder.name] = folder
    if not found:
        raise InputError(
            f"{source} has neither LibriSpeech's archives nor folders with *.trans.txt files. "
            "Pass --download to fetch the archives."
        )
    return found


def _utterances(subset: str, path: Path, scratch: Path) -> list[Utterance]:
    if path.suffix == ".csv":
        rows = itertools.islice(filter(str.strip, TextFile(path).lines()), 1, None)
        names = (row.rpartition(",")[2].strip() for row in rows)
        found = [Utterance(x, subset, path.parent / subset / f"{x}_audio.npy", None) for x in names]
    else:
        folder = path if path.is_dir() else unpack(path, scratch / subset)
        transcripts = (x for x in folder.rglob("*.trans.txt") if not is_hidden(x.name))
        found = [each for transcript in transcripts for each in _transcribed(subset, transcript)]
    if not found:
        raise InputError(f"{path} lists no utterances.")
    found.sort()
    for earlier, later in itertools.pairwise(found):
        if earlier.name == later.name:
            raise InputError(f"{path} lists the utterance {later.name} twice.")
    return found


def _transcribed(subset: str, path: Path) -> Iterator[Utterance]:
    for number, line in enumerate(TextFile(path).lines(), 1):
        if not line.strip():
            continue
        name, *words = line.split()
        audio = path.parent / f"{name}.flac"
        if not words or len(name) > 200 or not audio.is_file():
            cause = f"there is no audio file {audio.name[:200]!r}" if words else "it has no words"
            raise InputError(f"{path}, line {number}: {cause}. A line is: utterance id, then text.")
        yield Utterance(name, subset, audio, " ".join(words))


def _hold_out(source: Path, pool: list[Utterance], split: str) -> tuple[list[Utterance], ...]:
    speakers = sorted({each.speaker for each in pool})
    if len(speakers) < 2:
        raise InputError(
            f"{source} has too few speakers to hold some out for {split}. Put the utterances in "
            "folders named train, dev and test."
        )
    held = set(speakers[-max(1, round(HELD_OUT_SPEAKERS * len(speakers))) :])
    terminal.say(f"Holding out {len(held)} of {len(speakers)} speakers for {split}")
    return tuple(
        [each for each in pool if (each.speaker in held) == side] for side in (False, True)
    )
