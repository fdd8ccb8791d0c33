"""Finds the sentence pairs in a folder: the publisher's files, a user's own, or TFDS records."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from algoperf.data.download import Download
from algoperf.data.text import TextFile
from algoperf.errors import InputError

OFFICIAL_EXAMPLES = {"train": 5_906_184, "validation": 3_000, "test": 3_003}
TFDS_TOKENIZER = "wmt_sentencepiece_model"
TFDS_FOLDERS = {
    "train": "wmt17_translate/de-en/1.0.0",
    "validation": "wmt14_translate/de-en/1.0.0",
    "test": "wmt14_translate/de-en/1.0.0",
}

EUROPARL, COMMONCRAWL, COMMENTARY, RAPID, DEV = DOWNLOADS = (
    Download(
        "http://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz",
        657_632_379,
        "0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
    ),
    Download(
        "http://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz",
        918_311_367,
        "c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
    ),
    Download(
        "http://data.statmt.org/wmt17/translation-task/training-parallel-nc-v12.tgz",
        168_591_139,
        "2b45f30ef1d550d302fd17dd3a5cbe19134ccc4c2cf50c2dae534aee600101a2",
    ),
    Download(
        "http://data.statmt.org/wmt18/translation-task/rapid2016.tgz",
        161_050_516,
        "41557dd5d8f0ed3a6d98bce3b798b1a9d3b68361eb99d902329ddbb943a6b55a",
    ),
    Download(
        "http://data.statmt.org/wmt19/translation-task/dev.tgz",
        38_654_961,
        "7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7",
    ),
)


class Subset(NamedTuple):
    split: str
    name: str  # TFDS's name for it, which decides the order of the pairs.
    archive: Download
    stem: str
    endings: tuple[str, str] = (".de", ".en")


SUBSETS = (
    Subset("train", "europarl_v7", EUROPARL, "training/europarl-v7.de-en"),
    Subset("train", "commoncrawl", COMMONCRAWL, "commoncrawl.de-en"),
    Subset("train", "newscommentary_v12", COMMENTARY, "training/news-commentary-v12.de-en"),
    Subset("train", "rapid_2016", RAPID, "rapid2016.de-en"),
    Subset("validation", "newstest2013", DEV, "dev/newstest2013"),
    Subset("test", "newstest2014", DEV, "dev/newstest2014-deen", ("-src.de.sgm", "-ref.en.sgm")),
)
OWN_PREFIXES = {"train": ("train",), "validation": ("val", "dev"), "test": ("test",)}
OWN_NAME = re.compile(r"(?P<stem>.+?)(-src|-ref)?\.(?P<language>de|en)(\.sgm)?(\.gz)?")
SEGMENT = re.compile(r'<seg id="\d+">(.*)</seg>')


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Two files whose sentences pair up in order."""

    german: TextFile
    english: TextFile
    official_name: str | None = None

    def pairs(self) -> Iterator[tuple[int, str, str]]:
        """Yields each pair that has two sides, with its index among all of them."""
        rows = itertools.zip_longest(self._sentences(self.german), self._sentences(self.english))
        counts = [0, 0]
        for index, (german, english) in enumerate(rows):
            if german is None or english is None:
                if german or english:  # Blank lines at the very end shift nothing.
                    counts[german is None] = index + 1
                continue
            counts = [index + 1, index + 1]
            if german and english:
                yield index, german, english
        if counts[0] != counts[1]:
            raise InputError(
                f"{self.german} has {counts[0]} lines but {self.english} has {counts[1]}. "
                "Line n of one must translate line n of the other."
            )

    def _sentences(self, file: TextFile) -> Iterator[str]:
        lines = file.lines()
        if ".sgm" in (file.member or file.path.name):
            lines = (found[1] for line in lines if (found := SEGMENT.match(line)))
        # The official data keeps its white space, which decides what counts as empty.
        return lines if self.official_name else map(str.strip, lines)


def is_tfds_folder(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in TFDS_FOLDERS.values())


def find_corpora(folder: Path) -> dict[str, list[Corpus]]:
    """Returns the corpora of each split."""
    names = [path.name for path in folder.iterdir() if path.is_file()]
    if any(OWN_NAME.fullmatch(name) and name.startswith(OWN_PREFIXES["train"]) for name in names):
        return {split: _own_corpora(folder, split) for split in OWN_PREFIXES}
    files = {path.name: path for path in sorted(folder.rglob("*")) if path.is_file()}
    corpora: dict[str, list[Corpus]] = {split: [] for split in OWN_PREFIXES}
    missing = []
    for subset in SUBSETS:
        german, english = (_official_file(files, subset, ending) for ending in subset.endings)
        if german and english:
            corpora[subset.split].append(Corpus(german, english, subset.name))
        else:
            missing.append(f"{subset.archive.name} (or {subset.stem}* from it)")
    if missing:
        raise InputError(
            f"{folder} has no train*.de and train*.en, and of the WMT files it lacks "
            f"{', '.join(missing)}. Add them, or pass --download."
        )
    return corpora


def _official_file(files: dict[str, Path], subset: Subset, ending: str) -> TextFile | None:
    member = subset.stem + ending
    for name in (Path(member).name, f"{Path(member).name}.gz"):
        if name in files:
            return TextFile(files[name])
    return TextFile(files[subset.archive.name], member) if subset.archive.name in files else None


def _own_corpora(folder: Path, split: str) -> list[Corpus]:
    by_stem: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(OWN_PREFIXES[split]) and (name := OWN_NAME.fullmatch(path.name)):
            other = by_stem.setdefault(name["stem"], {}).setdefault(name["language"], path)
            if other != path:
                raise InputError(f"{other} and {path} are the same side of one corpus. Remove one.")
    if not by_stem:
        wanted = " or ".join(f"{prefix}*.de and {prefix}*.en" for prefix in OWN_PREFIXES[split])
        raise InputError(f"{folder} has no {split} split. Add {wanted}.")
    for stem, sides in by_stem.items():
        for language in {"de", "en"} - set(sides):
            raise InputError(f"{next(iter(sides.values()))} has no partner. Add {stem}.{language}.")
    return [Corpus(TextFile(sides["de"]), TextFile(sides["en"])) for sides in by_stem.values()]
