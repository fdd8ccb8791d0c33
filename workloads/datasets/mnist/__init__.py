"""Images of digits: MNIST (LeCun, Cortes and Burges), others in its format, or generated ones."""

import functools

from algoperf import spec
from algoperf.data.dataset import Dataset
from algoperf.data.order import Epochs
from algoperf.data.store import Store
from workloads.datasets.images import batches
from workloads.datasets.mnist import generate, prepare

MEAN, STD = 0.1307, 0.3081
BATCHES_IN_BUFFER = 16


class TrainRows:
    def __init__(self, store: Store, settings: batches.ImageSettings, seed: int, size: int) -> None:
        self._columns = {name: store.array(f"train.{name}") for name in ("inputs", "targets")}
        self._order = Epochs(store.examples["train"], BATCHES_IN_BUFFER * size, seed)

    def batch(self, start: int, count: int) -> spec.Batch:
        rows = self._order.take(start, count)
        return {name: column[rows] for name, column in self._columns.items()}


DATASET = Dataset(
    name="mnist",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    downloads=prepare.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=lambda folder: (folder / prepare.TFDS_FOLDER).is_dir(),
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=TrainRows,
    eval_rows=batches.eval_rows,
    expand=functools.partial(batches.expand, MEAN, STD),
)
