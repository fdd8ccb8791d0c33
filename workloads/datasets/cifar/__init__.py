"""Small colour images: CIFAR-10 (Krizhevsky 2009), others in its format, or generated ones."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from algoperf import spec
from algoperf.data.dataset import Dataset
from algoperf.data.order import Epochs, uniforms
from algoperf.data.store import Store
from workloads.datasets.cifar import generate, prepare
from workloads.datasets.images import batches

MEAN, STD = (0.49139968, 0.48215827, 0.44653124), (0.24703233, 0.24348505, 0.26158768)
PADDING = 4


class TrainRows:
    """Each image is padded with black, cropped at random, and mirrored half of the time."""

    def __init__(self, store: Store, settings: batches.ImageSettings, seed: int, size: int) -> None:
        self._images, self._labels = store.array("train.inputs"), store.array("train.targets")
        self._order, self._seed = Epochs(len(self._labels), len(self._labels), seed), seed

    def batch(self, start: int, count: int) -> spec.Batch:
        rows = self._order.take(start, count)
        choices = [2 * PADDING + 1, 2 * PADDING + 1, 2]
        top, left, is_mirrored = (uniforms(self._seed, start, count, 3) * choices).astype(int).T
        padded = np.pad(self._images[rows], [(0, 0), (PADDING,) * 2, (PADDING,) * 2, (0, 0)])
        crops = sliding_window_view(padded, (1, *self._images.shape[1:]))
        images = crops[np.arange(count), top, left, 0, 0]
        images[is_mirrored == 1] = images[is_mirrored == 1, :, ::-1]
        return {"inputs": images, "targets": self._labels[rows]}


DATASET = Dataset(
    name="cifar",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    downloads=prepare.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=prepare.made_by_official_setup,
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=TrainRows,
    eval_rows=batches.eval_rows,
    expand=functools.partial(batches.expand, MEAN, STD),
)
