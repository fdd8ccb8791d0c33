"""A submission that does nothing, so that all of its time is the harness's."""

from typing import Any

from algoperf import baseline, spec

get_batch_size = baseline.get_batch_size


def init_optimizer_state(*_: Any) -> None:
    pass


def data_selection(*_: Any) -> None:
    pass


def update_params(current_param_container: Any, model_state: Any, **_: Any) -> spec.UpdateReturn:
    return None, current_param_container, model_state
