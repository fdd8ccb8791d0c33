"""Losses by name. Each returns sums over this batch, so that callers normalise globally."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F

from algoperf import spec

IMPOSSIBLE_ALIGNMENT = 1e5  # About what optax gives a transcript that is longer than its audio.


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


def mean_squared_error(
    targets: torch.Tensor, outputs: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    return _summed((outputs - targets).square().flatten(1).mean(-1), mask)


def click_cross_entropy(
    labels: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    """One yes-or-no label an example. As officially, there is no smoothing."""
    losses = F.binary_cross_entropy_with_logits(logits.ravel(), labels.ravel(), reduction="none")
    return _summed(losses, None if mask is None else mask.ravel())


def multitask_cross_entropy(
    labels: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor | None, smoothing: float
) -> dict[str, torch.Tensor]:
    """A yes-or-no label for each task. As officially, smoothing takes the tasks for classes."""
    smoothed = (1 - smoothing) * labels + smoothing / logits.shape[-1]
    return _summed(F.binary_cross_entropy_with_logits(logits, smoothed, reduction="none"), mask)


def ctc(
    labels: tuple[torch.Tensor, torch.Tensor],
    outputs: tuple[torch.Tensor, torch.Tensor],
    mask: torch.Tensor | None,
    smoothing: float,
) -> dict[str, torch.Tensor]:
    """Takes (values, paddings) pairs, and counts target tokens. There is no smoothing."""
    (ids, paddings), (logits, frame_paddings) = labels, outputs
    tokens, frames = (1 - paddings).sum(-1).long(), (1 - frame_paddings).sum(-1).long()
    by_frame = logits.log_softmax(-1).transpose(0, 1)
    losses = F.ctc_loss(by_frame, ids.long(), frames, tokens, reduction="none", zero_infinity=True)
    # A token that repeats the one before needs a blank between them.
    repeats = ((ids[:, 1:] == ids[:, :-1]) * (1 - paddings[:, 1:])).sum(-1)
    losses = torch.where(tokens + repeats > frames, IMPOSSIBLE_ALIGNMENT, losses)
    count = _summed(tokens, mask)["summed"].clamp(min=1)
    return _summed(losses, mask) | {"n_valid_examples": count}


LOSSES: dict[str, Callable[..., dict[str, torch.Tensor]]] = {
    "softmax_cross_entropy": softmax_cross_entropy,
    "token_cross_entropy": token_cross_entropy,
    "mean_absolute_error": mean_absolute_error,
    "mean_squared_error": mean_squared_error,
    "click_cross_entropy": click_cross_entropy,
    "multitask_cross_entropy": multitask_cross_entropy,
    "ctc": ctc,
}
ACTIVATIONS: dict[spec.LossType, Callable[[torch.Tensor], torch.Tensor]] = {
    spec.LossType.SOFTMAX_CROSS_ENTROPY: functools.partial(torch.softmax, dim=-1),
    spec.LossType.SIGMOID_CROSS_ENTROPY: torch.sigmoid,
    spec.LossType.CTC_LOSS: functools.partial(torch.softmax, dim=-1),
}
