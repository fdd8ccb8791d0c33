"""Losses by name. Each returns sums over this batch, so that callers normalise globally."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from algoperf import spec


def _summed(losses: jax.Array, mask: jax.Array | None) -> dict[str, jax.Array]:
    if mask is None:
        count = jnp.asarray(losses.size)
    else:
        losses, count = jnp.where(mask, losses * mask, 0), jnp.sum(mask)
    return {"summed": losses.sum(), "n_valid_examples": count, "per_example": losses}


def softmax_cross_entropy(
    labels: jax.Array, logits: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    """-(1 - a) log p[label] - a mean(log p). Labels are class numbers or distributions."""
    if labels.ndim == logits.ndim:
        chosen = (labels * logits).sum(-1)
    else:
        chosen = jnp.take_along_axis(logits, labels[..., None], axis=-1)[..., 0]
    expected = (1 - smoothing) * chosen + smoothing * logits.mean(-1)
    return _summed(jax.nn.logsumexp(logits, axis=-1) - expected, mask)


def token_cross_entropy(
    labels: jax.Array, logits: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    """The same for text, where the mask selects tokens and does not scale their losses."""
    if mask is None:
        return softmax_cross_entropy(labels, logits, None, smoothing)
    terms = softmax_cross_entropy(labels, logits, mask != 0, smoothing)
    return terms | {"n_valid_examples": mask.sum()}


def mean_absolute_error(
    targets: jax.Array, outputs: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    return _summed(jnp.abs(outputs - targets).reshape(len(targets), -1).mean(-1), mask)


def mean_squared_error(
    targets: jax.Array, outputs: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    return _summed(jnp.square(outputs - targets).reshape(len(targets), -1).mean(-1), mask)


def click_cross_entropy(
    labels: jax.Array, logits: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    """One yes-or-no label an example. As officially, there is no smoothing."""
    losses = optax.sigmoid_binary_cross_entropy(logits.ravel(), labels.ravel())
    return _summed(losses, None if mask is None else mask.ravel())


def multitask_cross_entropy(
    labels: jax.Array, logits: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    """A yes-or-no label for each task. As officially, smoothing takes the tasks for classes."""
    smoothed = (1 - smoothing) * labels + smoothing / logits.shape[-1]
    return _summed(optax.sigmoid_binary_cross_entropy(logits, smoothed), mask)


def ctc(
    labels: tuple[jax.Array, jax.Array],
    outputs: tuple[jax.Array, jax.Array],
    mask: jax.Array | None,
    smoothing: float,
) -> dict[str, jax.Array]:
    """Takes (values, paddings) pairs, and counts target tokens. There is no smoothing."""
    (ids, paddings), (logits, frame_paddings) = labels, outputs
    losses = optax.ctc_loss(logits, frame_paddings, ids.astype(jnp.int32), paddings)
    tokens = _summed((1 - paddings).sum(-1), mask)["summed"]
    return _summed(losses, mask) | {"n_valid_examples": jnp.maximum(tokens, 1)}


LOSSES: dict[str, Callable[..., dict[str, jax.Array]]] = {
    "softmax_cross_entropy": softmax_cross_entropy,
    "token_cross_entropy": token_cross_entropy,
    "mean_absolute_error": mean_absolute_error,
    "mean_squared_error": mean_squared_error,
    "click_cross_entropy": click_cross_entropy,
    "multitask_cross_entropy": multitask_cross_entropy,
    "ctc": ctc,
}
ACTIVATIONS: dict[spec.LossType, Callable[[jax.Array], jax.Array]] = {
    spec.LossType.SOFTMAX_CROSS_ENTROPY: jax.nn.softmax,
    spec.LossType.SIGMOID_CROSS_ENTROPY: jax.nn.sigmoid,
    spec.LossType.CTC_LOSS: jax.nn.softmax,
}
