"""WMT German to English, and its three variants."""

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from workloads.datasets.wmt import DATASET
from workloads.wmt.config import Config
from workloads.wmt.evaluation import Evaluator

WMT = Definition(
    name="wmt",
    base="wmt",
    package="workloads.wmt",
    dataset=DATASET,
    loss="token_cross_entropy",
    loss_type=spec.LossType.SOFTMAX_CROSS_ENTROPY,
    metric="bleu",
    higher_is_better=True,
    default_dropout=0.1,
    evaluator=Evaluator,
    full=Scale(
        model=Config(),
        baseline_batch_size=128,
        eval_batch_size=128,
        eval_train_examples=3072,
    ),
    mini=Scale(
        model=Config(
            vocab_size=1024,
            max_length=64,
            width=96,
            heads=2,
            mlp_width=128,
            layers=2,
            embedding_scale=10,
        ),
        baseline_batch_size=8,
        eval_batch_size=64,
        eval_train_examples=64,
    ),
    mini_rows=12_800,
)

DEFINITIONS = (
    WMT,
    WMT.variant("post_ln", pre_ln=False),
    WMT.variant("attention_temp", attention_temp=4.0),
    WMT.variant("glu_tanh", activation="tanh", glu=True),
)
