"""Losses by name. Each returns sums over this batch, so that callers normalise globally."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F

from algoperf import spec


def _summed(losses: torch.Tensor, mask: torch.Tensor | None) -> dict[str, torch.Tensor]:
    if mask is None:
        count = torch.full((), losses.numel(), device=losses.device)
    else:
        losses, count = torch.where(mask.bool(), losses * mask, 0), mask.sum()
    return {"summed": losses.sum(), "n_valid_examples": count, "per_example": losses}


def softmax_cross_entropy(
    labels: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    """-(1 - a) log p[label] - a mean(log p). Labels are class numbers or distributions."""
    rows = logits.flatten(end_dim=-2), labels.flatten(end_dim=logits.ndim - 2)
    losses = F.cross_entropy(*rows, reduction="none", label_smoothing=smoothing)
    return _summed(losses.view(logits.shape[:-1]), mask)


def token_cross_entropy(
    labels: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    """The same for text, where the mask selects tokens and does not scale their losses."""
    if mask is None:
        return softmax_cross_entropy(labels, logits, None, smoothing)
    terms = softmax_cross_entropy(labels, logits, mask != 0, smoothing)
    return terms | {"n_valid_examples": mask.sum()}


def mean_absolute_error(
    targets: torch.Tensor, outputs: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    return _summed((outputs - targets).abs().flatten(1).mean(-1), mask)


LOSSES = {
    loss.__name__: loss
    for loss in (softmax_cross_entropy, token_cross_entropy, mean_absolute_error)
}
ACTIVATIONS: dict[spec.LossType, Callable[[torch.Tensor], torch.Tensor]] = {
    spec.LossType.SOFTMAX_CROSS_ENTROPY: functools.partial(torch.softmax, dim=-1),
    spec.LossType.MEAN_ABSOLUTE_ERROR: lambda outputs: outputs,
}
