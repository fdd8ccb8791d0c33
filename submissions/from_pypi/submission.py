"""An optimizer from PyPI, as it comes: `pip install schedulefree`.

It needs no schedule, and the shared step calls its `train` and `eval` methods.
"""

from typing import Any

import schedulefree

from algoperf import baseline, spec
from algoperf.torch_backend import step

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params
prepare_for_eval = step.prepare_for_eval


@baseline.CosineOptions.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: baseline.CosineOptions) -> Any:
    optimizer = schedulefree.RAdamScheduleFree(
        model.parameters(), h.learning_rate, weight_decay=h.weight_decay, silent_sgd_phase=False
    )
    return step.init(optimizer, None, h)
