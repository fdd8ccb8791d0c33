"""What a data set gives the harness."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from algoperf import spec
from algoperf.data.download import Download
from algoperf.data.store import Store
from algoperf.data.writer import StoreWriter


class TrainRows(Protocol):
    """The endless sequence of training rows for one seed."""

    def batch(self, start: int, count: int) -> spec.Batch:
        """Returns `count` rows from position `start`, as NumPy arrays.

        The result depends on nothing else, so a checkpoint need only store the position, and a
        process can read its own share of a global batch.
        """


class EvalRows(Protocol):
    """The examples of an evaluation split, in a fixed order."""

    def __len__(self) -> int: ...

    def batch(self, start: int, count: int) -> spec.Batch:
        """As for training, but rows past the end are filled in and have weight 0."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The functions take the workload's model settings, such as a vocabulary size, as `Any`."""

    name: str
    official_examples: dict[str, int]
    # Writes the raw files of a folder to a store. Returns whether they are the official data.
    prepare: Callable[[Path, StoreWriter, Any], bool]
    # Writes the built-in data of a scale as raw files. Raise the version when they change.
    generate: Callable[[Path, str], None]
    generator_version: int
    generated_examples: dict[str, int]
    # From a store, the model settings, a seed and the batch size.
    train_rows: Callable[[Store, Any, int, int], TrainRows]
    # From a store, the model settings, a split, and how many examples to take at most.
    eval_rows: Callable[[Store, Any, str, int | None], EvalRows]
    downloads: tuple[Download, ...] = ()
    made_by_official_setup: Callable[[Path], bool] = dataclasses.field(default=lambda folder: False)
    # Finishes a batch on the device, so that it can travel there compactly. It takes the model
    # settings, the batch, and the array functions of `Backend.for_batches`.
    expand: Callable[[Any, spec.Batch, Any], spec.Batch] | None = None
    # For batches that cannot be cut by rows: joins the devices' shares, which are read one by
    # one. It also takes how many shares of the global batch come before these.
    join: Callable[[list[spec.Batch], int], spec.Batch] | None = None
    registration: str = ""  # How to get data that `--download` cannot.
    # An official flag that names a second folder of this data set.
    second_folder_flag: str | None = None
    # Official flags that name a file, each with the file of the store that it must equal.
    file_flags: Mapping[str, str] = dataclasses.field(default_factory=dict)
