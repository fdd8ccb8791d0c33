import dataclasses
import functools
from pathlib import Path

import numpy as np

from algoperf import spec
from algoperf.data.dataset import Dataset
from algoperf.data.rows import ColumnRows
from algoperf.data.store import Store
from algoperf.data.writer import StoreWriter
from algoperf.workload.definition import Definition, Scale
from algoperf.workload.evaluation import MeanEvaluator
from algoperf.workload.flavors import Budget

GRADIENT_SCALES = (1.0, 1e-2, 1e-3, 1e-4, 1e-5, 1e-7, 1.0)  # The last fit is the output layer.
INPUTS, OUTPUTS = 12, 8
EXAMPLES = {"train": 1024, "validation": 64, "test": 0}
COLUMNS = "inputs", "targets"


@dataclasses.dataclass(frozen=True)
class Config:
    """There is nothing to set."""


def prepare(source: Path, writer: StoreWriter, config: Config) -> bool:
    """The inputs are correlated, so that a preconditioner has work to do."""
    rng = np.random.default_rng(0)
    mixing, teacher = rng.random((INPUTS, INPUTS)) - 0.3, rng.random((INPUTS, OUTPUTS)) - 0.5
    for split, count in EXAMPLES.items():
        inputs = (rng.random((count, INPUTS)) - 0.5) @ mixing
        targets = (inputs @ teacher + rng.random((count, OUTPUTS)) - 0.5) / 2
        writer.append_examples(
            split, inputs=inputs.astype("f"), targets=targets[:, None].astype("f")
        )
    return False


class TrainRows:
    def __init__(self, store: Store, config: Config, seed: int, batch_size: int) -> None:
        self._columns = {name: store.array(f"train.{name}") for name in COLUMNS}

    def batch(self, start: int, count: int) -> spec.Batch:
        rows = np.arange(start, start + count) % EXAMPLES["train"]
        return {name: column[rows] for name, column in self._columns.items()}


SCALE = Scale(Config(), baseline_batch_size=32, eval_batch_size=64, eval_train_examples=64)
PROBE = Definition(
    name="probe",
    base="probe",
    package="workloads.probe",
    dataset=Dataset(
        name="probe",
        prepare=prepare,
        generate=lambda folder, scale: None,
        generator_version=1,
        generated_examples=EXAMPLES,
        official_examples=EXAMPLES,
        train_rows=TrainRows,
        eval_rows=lambda store, config, split, limit: ColumnRows(store, split, COLUMNS, limit),
    ),
    loss="mean_squared_error",
    loss_type=spec.LossType.MEAN_SQUARED_ERROR,
    metric="loss",
    higher_is_better=False,
    default_dropout=0.0,
    evaluator=functools.partial(MeanEvaluator, None),
    full=SCALE,
    mini=SCALE,
    mini_rows=19_200,
    unscored_budget=Budget(seconds=60, eval_period_seconds=10, step_hint=600),
)
