"""The target-setting runs in JAX. The formula is in `../hyperparameters.py`."""

import functools
from collections.abc import Callable
from typing import Any

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.benchmark.target_setting.hyperparameters import (
    BATCH_SIZES,
    Hyperparameters,
)
from reference_algorithms.paper_baselines.adamw.jax.submission import adamw
from reference_algorithms.paper_baselines.momentum.jax.submission import sgd
from reference_algorithms.paper_baselines.nadamw.jax.submission import nadamw

get_batch_size = baseline.batch_sizes(**BATCH_SIZES)
data_selection = baseline.data_selection
update_params = step.update_params

RULES: dict[str, Callable[..., Any]] = {
    "adamw": adamw,
    "nadamw": nadamw,
    "momentum": sgd,
    "nesterov": functools.partial(sgd, nesterov=True),
}


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    rule, point, steps = h.point(workload)
    return step.init(workload, params, RULES[rule](point, steps), point)
