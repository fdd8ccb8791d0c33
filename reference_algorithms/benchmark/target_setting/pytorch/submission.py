"""The target-setting runs in PyTorch. The formula is in `../hyperparameters.py`."""

import functools
from collections.abc import Callable
from typing import Any

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.benchmark.target_setting.hyperparameters import (
    BATCH_SIZES,
    Hyperparameters,
)
from reference_algorithms.paper_baselines.adamw.pytorch.submission import adamw
from reference_algorithms.paper_baselines.momentum.pytorch.submission import sgd
from reference_algorithms.paper_baselines.nadamw.pytorch.submission import NAdamW

get_batch_size = baseline.batch_sizes(**BATCH_SIZES)
data_selection = baseline.data_selection
update_params = step.update_params

RULES: dict[str, Callable[..., Any]] = {
    "adamw": adamw,
    "nadamw": NAdamW,
    "momentum": sgd,
    "nesterov": functools.partial(sgd, nesterov=True),
}


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    rule, point, steps = h.point(workload)
    return step.init(RULES[rule](model.parameters(), point), point.schedule(steps), point)
