"""The train step that PyTorch algorithms share: a `torch.optim.Optimizer` becomes a submission.

The gradient is that of the summed loss, divided by the number of valid examples.
"""

from collections.abc import Callable
from typing import Any

import torch

from algoperf import spec
from algoperf.baseline import StepOptions, should_log


def init(
    optimizer: torch.optim.Optimizer, schedule: Callable[[int], float], options: StepOptions
) -> dict[str, Any]:
    """Returns the optimizer state that `update_params` works on. `schedule` gives a step's rate."""
    return {"optimizer": optimizer, "schedule": schedule, "options": options}


def update_params(
    workload: spec.Workload,
    current_param_container: torch.nn.Module,
    model_state: spec.ModelAuxiliaryState,
    batch: spec.Batch,
    optimizer_state: dict[str, Any],
    global_step: int,
    rng: spec.RandomState,
    **_: Any,
) -> spec.UpdateReturn:
    model, optimizer = current_param_container, optimizer_state["optimizer"]
    options: StepOptions = optimizer_state["options"]
    optimizer.zero_grad()
    logits, model_state = workload.model_fn(
        model, batch, model_state, spec.ForwardPassMode.TRAIN, rng, True, options.dropout_rate
    )
    terms = workload.loss_fn(
        batch["targets"], logits, batch.get("weights"), options.label_smoothing
    )
    del logits  # The largest tensor of the step, and the backward pass may not need it.
    loss = terms["summed"] / terms["n_valid_examples"]
    loss.backward()

    if should_log(workload, global_step):
        grads = [tensor.grad for tensor in model.parameters() if tensor.grad is not None]
        metrics = {"loss": loss.detach(), "grad_norm": torch.nn.utils.get_total_norm(grads)}
        workload.metrics_logger.append_scalar_metrics(metrics, global_step)
    if options.grad_clip is not None:
        torch.nn.utils.clip_grad_norm_(model.parameters(), options.grad_clip)

    for group in optimizer.param_groups:
        group["lr"] = optimizer_state["schedule"](global_step)
    optimizer.step()
    return optimizer_state, model, model_state
