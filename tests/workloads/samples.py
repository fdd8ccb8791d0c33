"""A few examples of each data set, as raw files."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from workloads.datasets.finewebedu.generate import Author


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def click_lines(count, seed):
    """The first integer numbers the rows."""
    rng = np.random.default_rng(seed)

    def cell(text):
        return rng.choice([text, "", "-1"], p=[0.8, 0.15, 0.05])

    def line(row):
        counts = [cell(str(x)) for x in rng.integers(-2, 900, 12)]
        tokens = [cell(f"{x:08x}") for x in rng.integers(9, size=26) * 0x1234567]
        return "\t".join([str(row % 3 // 2), str(1000 * seed + row), *counts, *tokens]) + "\n"

    return [line(row).encode() for row in range(count)]


DAYS = {0: click_lines(25, 0), 2: click_lines(12, 2), 10: click_lines(15, 10)}
CLICKS = {f"day_{day}": b"".join(lines) for day, lines in DAYS.items()}


def graph(seed, tasks=3):
    rng = np.random.default_rng(seed)
    atoms, bonds = rng.integers(1, 60), 0 if seed == 3 else rng.integers(1, 50)
    return {
        "node_feat": np.c_[np.full(atoms, seed), rng.integers(6, size=(atoms, 8))],
        "edge_index": rng.integers(atoms, size=(bonds, 2)),
        "edge_feat": rng.integers(4, size=(bonds, 3)),
        "labels": rng.choice([0, 1, np.nan], tasks),
    }


GRAPHS = [graph(seed) for seed in range(60)]
GRAPH_SPLITS = {"train": range(40), "valid": range(40, 53), "test": range(53, 60)}


def _csv(rows):
    lines = (",".join(f"{x:g}".replace("nan", "") for x in np.atleast_1d(row)) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def _column(name):
    return [row for each in GRAPHS for row in each[name]]


GRAPH_TABLES = {
    "raw/num-node-list.csv": _csv(len(each["node_feat"]) for each in GRAPHS),
    "raw/num-edge-list.csv": _csv(len(each["edge_feat"]) for each in GRAPHS),
    "raw/node-feat.csv": _csv(_column("node_feat")),
    "raw/edge-feat.csv": _csv(_column("edge_feat")),
    "raw/edge.csv": _csv(_column("edge_index")),
    "raw/graph-label.csv": _csv(each["labels"] for each in GRAPHS),
    **{f"split/scaffold/{name}.csv": _csv(rows) for name, rows in GRAPH_SPLITS.items()},
}
MOLECULES = {f"{name}.gz": gzip.compress(text) for name, text in GRAPH_TABLES.items()}


def flac(audio, rate=16_000):
    file = io.BytesIO()
    soundfile.write(file, audio, rate, format="FLAC")
    return file.getvalue()


def recording(speaker, index):
    """Returns its samples and its text."""
    rng = np.random.default_rng([speaker, index])
    text = " ".join(rng.choice(["A", "CAT", "DON'T", "SAT"], rng.integers(1, 3)))
    return rng.integers(-3000, 3000, rng.integers(9000, 12_000), dtype=np.int16), text


def speaker_files(subset, speaker, count):
    folder, said = (
        f"LibriSpeech/{subset}/{speaker}/7",
        [recording(speaker, i) for i in range(count)],
    )
    files = {f"{folder}/{speaker}-7-{i:04}.flac": flac(audio) for i, (audio, _) in enumerate(said)}
    lines = (f"{speaker}-7-{i:04} {text}\n" for i, (_, text) in enumerate(said))
    return files | {f"{folder}/{speaker}-7.trans.txt": "".join(lines).encode()}


SUBSETS = {"train-clean-100": (1, 9), "dev-clean": (2, 5), "test-clean": (3, 3)}
SPEECH = {k: v for name, x in SUBSETS.items() for k, v in speaker_files(name, *x).items()}


def parquet(texts, column="text"):
    file = io.BytesIO()
    pq.write_table(pa.table({column: texts}), file)
    return file.getvalue()


def _documents(count):
    author = Author(seed=1)
    return [author.document() for _ in range(count)]


DOCUMENTS = _documents(30)
TEXT = {"000.parquet": parquet(DOCUMENTS)}
RAW_FILES = {
    "criteo1tb": ("criteo1tb", CLICKS),
    "ogbg": ("ogbg", MOLECULES),
    "librispeech_conformer": ("librispeech", SPEECH),
    "librispeech_deepspeech": ("librispeech", SPEECH),
    "finewebedu_lm": ("finewebedu", TEXT),
}
