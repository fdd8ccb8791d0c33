"""DLRM-small on Criteo's click logs, its three variants, and a small table for debugging."""

import functools

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from algoperf.workload.evaluation import MeanEvaluator
from workloads.criteo1tb.config import Config
from workloads.datasets.criteo import DATASET

CRITEO = Definition(
    name="criteo1tb",
    base="criteo1tb",
    package="workloads.criteo1tb",
    dataset=DATASET,
    loss="click_cross_entropy",
    loss_type=spec.LossType.SIGMOID_CROSS_ENTROPY,
    metric="loss",
    higher_is_better=False,
    default_dropout=0.0,
    evaluator=functools.partial(MeanEvaluator, None, rows_on_cpu=2048),
    full=Scale(
        model=Config(),
        baseline_batch_size=262_144,
        eval_batch_size=131_072,
        eval_train_examples=83_279_872,
    ),
    mini=Scale(
        model=Config(
            table_rows=8192, embedding_width=16, bottom=(64,), top=(128, 64), piece_rows=256
        ),
        baseline_batch_size=256,
        eval_batch_size=2048,
        eval_train_examples=4096,
    ),
    mini_rows=256_000,
)

DEFINITIONS = (
    CRITEO,
    CRITEO.variant("layernorm", layer_norm=True),
    CRITEO.variant("resnet", residual=True),
    CRITEO.variant("embed_init", unit_embeddings=True),
    CRITEO.variant("test", table_rows=65_536).with_mini_model(table_rows=1024),
)
