"""The raw files are train.npy, validation.npy and test.npy. A row is x, y and the class."""

from pathlib import Path

import numpy as np

from algoperf import spec
from algoperf.data.dataset import Dataset
from algoperf.data.order import Epochs
from algoperf.data.rows import ColumnRows
from algoperf.data.store import Store
from algoperf.data.writer import StoreWriter
from spirals.config import Config

EXAMPLES = {"train": 4096, "validation": 1024, "test": 1024}
COLUMNS = "inputs", "targets"


def generate(folder: Path, scale: str) -> None:
    rng = np.random.default_rng(0)
    for split, count in EXAMPLES.items():
        radius, arm = rng.uniform(0.5, 3, count), rng.integers(Config.classes, size=count)
        angle = 2 * radius + 2 * np.pi * arm / Config.classes + rng.normal(0, 0.4, count)
        np.save(folder / split, np.c_[radius * np.cos(angle), radius * np.sin(angle), arm])


def prepare(source: Path, writer: StoreWriter, config: Config) -> bool:
    for split in EXAMPLES:
        rows = np.load(source / f"{split}.npy").astype(np.float32)
        writer.append_examples(split, inputs=rows[:, :2], targets=rows[:, 2].astype(np.int32))
    return False  # True would make it the official data, which the full scale's target holds on.


class TrainRows:
    def __init__(self, store: Store, config: Config, seed: int, batch_size: int) -> None:
        self._store, count = store, store.examples["train"]
        self._order = Epochs(count, buffer_size=count, seed=seed)

    def batch(self, start: int, count: int) -> spec.Batch:
        rows = self._order.take(start, count)
        return {name: self._store.array(f"train.{name}")[rows] for name in COLUMNS}


DATASET = Dataset(
    name="spirals",
    prepare=prepare,
    generate=generate,
    generator_version=1,
    generated_examples=EXAMPLES,
    official_examples=EXAMPLES,
    train_rows=TrainRows,
    eval_rows=lambda store, config, split, limit: ColumnRows(store, split, COLUMNS, limit),
)
