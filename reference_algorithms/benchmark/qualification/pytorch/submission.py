"""The qualification baseline in PyTorch: NAdamW, with the points in the folder above."""

from reference_algorithms.paper_baselines.nadamw.pytorch.submission import (
    data_selection,
    get_batch_size,
    init_optimizer_state,
    update_params,
)

__all__ = ["data_selection", "get_batch_size", "init_optimizer_state", "update_params"]
