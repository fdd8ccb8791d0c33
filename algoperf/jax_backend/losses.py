"""Losses by name. Each returns sums over this batch, so that callers normalise globally."""

import jax
import jax.numpy as jnp

from algoperf import spec


def _summed(losses: jax.Array, mask: jax.Array | None) -> dict[str, jax.Array]:
    if mask is None:
        count = jnp.asarray(losses.size)
    else:
        losses, count = jnp.where(mask, losses, 0), jnp.sum(mask)
    return {"summed": losses.sum(), "n_valid_examples": count, "per_example": losses}


def softmax_cross_entropy(
    labels: jax.Array, logits: jax.Array, mask: jax.Array | None, smoothing: float
) -> dict[str, jax.Array]:
    """-(1 - a) log p[label] - a mean(log p), with no one-hot labels and no stored log p."""
    chosen = jnp.take_along_axis(logits, labels[..., None], axis=-1)[..., 0]
    expected = (1 - smoothing) * chosen + smoothing * logits.mean(-1)
    return _summed(jax.nn.logsumexp(logits, axis=-1) - expected, mask)


LOSSES = {"softmax_cross_entropy": softmax_cross_entropy}
ACTIVATIONS = {spec.LossType.SOFTMAX_CROSS_ENTROPY: jax.nn.softmax}
