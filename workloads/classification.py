"""What the definitions of image classifiers have in common."""

import functools
from typing import Any

from algoperf import spec
from algoperf.workload.definition import Definition
from algoperf.workload.evaluation import MeanEvaluator, accuracy


def classifier(name: str, **fields: Any) -> Definition:
    return Definition(
        name=name,
        base=name,
        loss="softmax_cross_entropy",
        loss_type=spec.LossType.SOFTMAX_CROSS_ENTROPY,
        metric="accuracy",
        higher_is_better=True,
        default_dropout=0.0,
        evaluator=functools.partial(MeanEvaluator, accuracy),
        **fields,
    )
