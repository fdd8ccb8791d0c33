"""A graph network on ogbg-molpcba, and its three variants."""

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from workloads.datasets.ogbg import DATASET
from workloads.ogbg.config import Config
from workloads.ogbg.evaluation import Evaluator

OGBG = Definition(
    name="ogbg",
    base="ogbg",
    package="workloads.ogbg",
    dataset=DATASET,
    loss="multitask_cross_entropy",
    # The official workload declares this type, and submissions can branch on it.
    loss_type=spec.LossType.SOFTMAX_CROSS_ENTROPY,
    output_type=spec.LossType.SIGMOID_CROSS_ENTROPY,
    metric="mean_average_precision",
    higher_is_better=True,
    default_dropout=0.1,
    evaluator=Evaluator,
    full=Scale(
        model=Config(),
        baseline_batch_size=512,
        eval_batch_size=32_768,
        eval_train_examples=43_793,
    ),
    mini=Scale(
        model=Config(embedding_width=32, hidden=(48,), rounds=2),
        baseline_batch_size=32,
        eval_batch_size=128,
        eval_train_examples=256,
    ),
    mini_rows=51_200,
)

DEFINITIONS = (
    OGBG,
    OGBG.variant("gelu", activation="gelu"),
    OGBG.variant("silu", activation="silu"),
    OGBG.variant(
        "model_size",
        embedding_width=128,
        hidden=(256, 256),
        rounds=3,
    ).with_mini_model(embedding_width=16, hidden=(48, 48), rounds=1),
)
