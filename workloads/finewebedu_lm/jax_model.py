"""The language model in Flax. Layer names are the official ones."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Dropout, causal_attention
from workloads.finewebedu_lm.config import EPSILON, INITIAL_STD, Config

TYPE_EXCEPTIONS = {"blocks_.*": spec.ParameterType.WEIGHT}


def _linear(width: int | tuple[int, int], std: float, name: str) -> nn.DenseGeneral:
    return nn.DenseGeneral(
        width, use_bias=False, kernel_init=nn.initializers.normal(std), name=name
    )


def _rotated_unit(c: Config, x: jax.Array) -> jax.Array:
    """Takes [batch, position, head, size]. Adjacent components form the pairs that turn."""
    (cos, sin), a, b = c.rotation()[:, : x.shape[1]], x[..., ::2], x[..., 1::2]
    # The pairs' order does not matter to a dot product, so they are not interleaved again.
    turned = jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)
    return turned / (jnp.linalg.norm(x, axis=-1, keepdims=True) + EPSILON)


class CausalAttn(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        c = self.config
        project = functools.partial(_linear, (c.heads, c.head_size), INITIAL_STD)
        query, key = (_rotated_unit(c, project(name)(x)) for name in ("query", "key"))
        query *= self.param(
            "attn_scale", nn.initializers.constant(c.attention_scale), (), jnp.float32
        )
        mixed = causal_attention(*(y.swapaxes(1, 2) for y in (query, key, project("value")(x))))
        joined = mixed.swapaxes(1, 2).reshape(x.shape)
        return _linear(c.width, c.residual_std, "attn_out_proj")(joined)


class Mlp(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        c = self.config
        hidden = nn.glu(_linear(2 * c.mlp_width, INITIAL_STD, "Dense_0")(x))
        return _linear(c.width, c.residual_std, "Dense_1")(hidden)


class Block(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x += CausalAttn(self.config)(nn.RMSNorm(EPSILON)(x))
        return x + Mlp(self.config)(nn.RMSNorm(EPSILON)(x))


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        c, ids, init = self.config, batch["inputs"], nn.initializers.normal(INITIAL_STD)
        embed = nn.Embed(c.vocab_size, c.width, embedding_init=init, name="embed")
        x = embed(ids.argmax(-1) if ids.ndim == 3 else ids)
        for index in range(c.layers):
            x = Block(c, name=f"blocks_{index}")(x)
        return embed.attend(nn.RMSNorm(EPSILON, name="out_ln")(x))


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, 2), jnp.int32)}


def output_parameters(config: Config) -> list[str]:
    return ["embed"]
