"""Losses by name. Each returns sums over this batch, so that callers normalise globally."""

import functools

import torch
import torch.nn.functional as F

from algoperf import spec


def _summed(losses: torch.Tensor, mask: torch.Tensor | None) -> dict[str, torch.Tensor]:
    if mask is None:
        count = torch.full((), losses.numel(), device=losses.device)
    else:
        losses, count = torch.where(mask.bool(), losses, 0), mask.sum()
    return {"summed": losses.sum(), "n_valid_examples": count, "per_example": losses}


def softmax_cross_entropy(
    labels: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    """-(1 - a) log p[label] - a mean(log p), with no one-hot labels."""
    losses = F.cross_entropy(
        logits.flatten(end_dim=-2), labels.flatten(), reduction="none", label_smoothing=smoothing
    )
    return _summed(losses.view(labels.shape), mask)


LOSSES = {"softmax_cross_entropy": softmax_cross_entropy}
ACTIVATIONS = {spec.LossType.SOFTMAX_CROSS_ENTROPY: functools.partial(torch.softmax, dim=-1)}
