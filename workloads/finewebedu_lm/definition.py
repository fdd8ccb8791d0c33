"""A language model on FineWeb-Edu. It has no variants and no test split."""

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from workloads.datasets.finewebedu import DATASET
from workloads.finewebedu_lm.config import Config
from workloads.finewebedu_lm.evaluation import Evaluator

LM = Definition(
    name="finewebedu_lm",
    base="finewebedu_lm",
    package="workloads.finewebedu_lm",
    dataset=DATASET,
    loss="softmax_cross_entropy",
    loss_type=spec.LossType.SOFTMAX_CROSS_ENTROPY,
    metric="ppl",
    higher_is_better=False,
    default_dropout=0.0,
    evaluator=Evaluator,
    full=Scale(
        model=Config(),
        baseline_batch_size=64,
        eval_batch_size=256,
        eval_train_examples=10_240,
    ),
    mini=Scale(
        model=Config(
            vocab_size=512,
            context=64,
            width=64,
            heads=2,
            mlp_width=128,
            layers=2,
            validation_windows=320,
        ),
        baseline_batch_size=8,
        eval_batch_size=64,
        eval_train_examples=64,
    ),
    mini_rows=11_200,
    test_placeholders={"loss": 0.0, "ppl": 1.0},
    # The official workload has these, and its model ignores them.
    constants={
        "activation": "silu",
        "glu": True,
        "pre_ln": True,
        "attention_temp": 1.0,
        "warmup_factor": 0.1,
    },
)

DEFINITIONS = (LM,)
