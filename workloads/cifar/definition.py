"""CIFAR-10, on the model files of `imagenet_resnet`."""

import dataclasses

from algoperf.workload.definition import Scale
from algoperf.workload.flavors import Budget
from workloads.classification import classifier
from workloads.datasets.cifar import DATASET, MEAN, PADDING, STD
from workloads.imagenet_resnet.config import Config

RESNET_18 = Config(
    image_size=32,
    classes=10,
    blocks=(2, 2, 2, 2),
    bottleneck=False,
    large_stem=False,
    uneven_jax_padding=False,
)
CIFAR = classifier(
    "cifar",
    package="workloads.imagenet_resnet",
    dataset=DATASET,
    full=Scale(
        model=RESNET_18,
        baseline_batch_size=128,
        eval_batch_size=1024,
        eval_train_examples=5120,
    ),
    mini=Scale(
        model=dataclasses.replace(RESNET_18, width=12, blocks=(1, 1, 1)),
        baseline_batch_size=16,
        eval_batch_size=128,
        eval_train_examples=128,
    ),
    mini_rows=25_600,
    unscored_budget=Budget(seconds=3600, eval_period_seconds=600, step_hint=4_883),
    constants={"train_mean": MEAN, "train_stddev": STD, "crop_size": 32, "padding_size": PADDING},
)

DEFINITIONS = (CIFAR,)
