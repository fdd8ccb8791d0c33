"""MNIST. The official model is small enough to be the mini one too."""

from algoperf.workload.definition import Scale
from algoperf.workload.flavors import Budget
from workloads.classification import classifier
from workloads.datasets.mnist import DATASET, MEAN, STD
from workloads.mnist.config import Config

MNIST = classifier(
    "mnist",
    package="workloads.mnist",
    dataset=DATASET,
    full=Scale(
        model=Config(),
        baseline_batch_size=16,
        eval_batch_size=10_000,
        eval_train_examples=10_000,
    ),
    mini=Scale(
        model=Config(),
        baseline_batch_size=32,
        eval_batch_size=1000,
        eval_train_examples=1000,
    ),
    mini_rows=128_000,
    unscored_budget=Budget(seconds=60, eval_period_seconds=10, step_hint=7_813),
    constants={"train_mean": MEAN, "train_stddev": STD},
)

DEFINITIONS = (MNIST,)
