import functools

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from algoperf.workload.evaluation import MeanEvaluator, accuracy
from algoperf.workload.flavors import Budget
from spirals.config import Config
from spirals.data import DATASET

SCALE = functools.partial(
    Scale, baseline_batch_size=32, eval_batch_size=1024, eval_train_examples=1024
)
SPIRALS = Definition(
    name="spirals",
    base="spirals",
    package="spirals",
    dataset=DATASET,
    loss="softmax_cross_entropy",
    loss_type=spec.LossType.SOFTMAX_CROSS_ENTROPY,
    metric="accuracy",
    higher_is_better=True,
    default_dropout=0.0,
    evaluator=functools.partial(MeanEvaluator, accuracy),
    full=SCALE(Config(width=1024)),
    mini=SCALE(Config(), target=0.95),
    mini_rows=32_000,
    unscored_budget=Budget(seconds=60, eval_period_seconds=5, step_hint=10_000),
)

DEFINITIONS = (SPIRALS,)
