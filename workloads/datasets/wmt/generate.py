"""Generated sentence pairs, in two invented languages."""

import itertools
from pathlib import Path

from workloads.datasets.language import Language

VERSION = 1
EXAMPLES = {"train": 6_000, "validation": 384, "test": 128}
# At full scale sentences are joined, to be about as long as real ones.
MOST_JOINED = {"mini": 1, "full": 4}


def generate(folder: Path, scale: str) -> None:
    """Writes line-aligned files. No source sentence occurs twice, in any split."""
    language, pairs = Language(seed=0), dict[str, str]()
    while len(pairs) < sum(EXAMPLES.values()):
        pairs.setdefault(*language.pair(MOST_JOINED[scale]))
    remaining = iter(pairs.items())
    for split, count in EXAMPLES.items():
        sides = zip(*itertools.islice(remaining, count), strict=True)
        for ending, lines in zip(("de", "en"), sides, strict=True):
            (folder / f"{split}.{ending}").write_bytes("\n".join([*lines, ""]).encode())
