"""A U-Net on fastMRI's single-coil knees, and its three variants."""

import functools

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from algoperf.workload.evaluation import MeanEvaluator
from workloads.datasets.fastmri import DATASET
from workloads.datasets.fastmri.kspace import ACCELERATION, CENTER_FRACTION
from workloads.fastmri.config import Config
from workloads.fastmri.ssim import ssim

FASTMRI = Definition(
    name="fastmri",
    base="fastmri",
    package="workloads.fastmri",
    dataset=DATASET,
    loss="mean_absolute_error",
    loss_type=spec.LossType.MEAN_ABSOLUTE_ERROR,
    metric="ssim",
    higher_is_better=True,
    default_dropout=0.0,
    evaluator=functools.partial(MeanEvaluator, ssim),
    full=Scale(
        model=Config(),
        baseline_batch_size=32,
        eval_batch_size=256,
        eval_train_examples=3584,
    ),
    mini=Scale(
        model=Config(channels=8, levels=2),
        baseline_batch_size=8,
        eval_batch_size=32,
        eval_train_examples=32,
    ),
    mini_rows=8000,
    constants={"center_fractions": (CENTER_FRACTION,), "accelerations": (ACCELERATION,)},
)
# Twice as wide and a level shallower, at either scale.
WIDE = FASTMRI.variant("model_size", channels=64, levels=3).with_mini_model(channels=16, levels=1)

DEFINITIONS = (
    FASTMRI,
    WIDE,
    FASTMRI.variant("tanh", activation="tanh"),
    FASTMRI.variant("layernorm", layer_norm=True),
)
