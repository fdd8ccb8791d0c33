"""The Conformer in Flax. Layer names are the official ones."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from algoperf import spec
from algoperf.jax_backend.layers import XAVIER, Dropout, attention
from workloads.librispeech_conformer.config import MLP_RATIO, SOFTPLUS_TO_ONE, TAPS, Config
from workloads.speech.jax_layers import BatchNorm, Dense, LayerNorm, Subsample
from workloads.speech.jax_layers import example_batch as example_batch
from workloads.speech.jax_layers import output_parameters as output_parameters

BATCH_NORM_FOLLOWS_MODE = True
TYPE_EXCEPTIONS = {".*/convolutionblock_0/.*/kernel": spec.ParameterType.CONV_WEIGHT}


class Layer(nn.Module):
    config: Config


class FeedForwardModule(Layer):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        c = self.config
        hidden = getattr(nn, c.activation)(Dense(MLP_RATIO * c.width)(LayerNorm()(x)))
        return dropout(Dense(c.width)(hidden) * valid)


class QueryScaler(nn.Module):
    @nn.compact
    def __call__(self, query: jax.Array) -> jax.Array:
        size = query.shape[-1]
        scale = nn.softplus(self.param("scale", nn.initializers.zeros, (size,)))
        return query * (scale * (SOFTPLUS_TO_ONE / size**0.5))


class MultiHeadDotProductAttention(Layer):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array) -> jax.Array:
        c = self.config
        query, key, value = (
            nn.DenseGeneral((c.heads, c.head_size), kernel_init=XAVIER, name=name)(x).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = attention(QueryScaler()(query), key, value, valid.mT[:, None] > 0, Dropout())
        out = nn.DenseGeneral(c.width, axis=(-2, -1), kernel_init=XAVIER, name="out")
        return out(mixed.swapaxes(1, 2) * c.attention_temperature)


class MultiHeadedSelfAttention(Layer):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        return dropout(MultiHeadDotProductAttention(self.config)(LayerNorm()(x), valid))


class Conv(nn.Module):
    """Depthwise, as a sum of shifts, which fuses and is far faster than a grouped convolution."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", XAVIER, (TAPS, 1, x.shape[-1]))
        padded = jnp.pad(x, ((0, 0), (TAPS // 2, TAPS // 2), (0, 0)))
        return jnp.asarray(sum(padded[:, k : k + x.shape[1]] * kernel[k] for k in range(TAPS)))


class ConvolutionBlock(Layer):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        c, x = self.config, LayerNorm()(x)
        x = Conv()(Dense(c.width)(x) * nn.sigmoid(Dense(c.width)(x)) * valid)
        x = getattr(nn, c.activation)(BatchNorm(c.batch_norm_momentum)(x, valid))
        return dropout(Dense(c.width)(x))


class ConformerBlock(Layer):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        c = self.config
        x += FeedForwardModule(c)(x, valid, dropout) / 2
        x += MultiHeadedSelfAttention(c)(x, valid, dropout)
        x += ConvolutionBlock(c)(x, valid, dropout)
        x += FeedForwardModule(c)(x, valid, dropout) / 2
        return LayerNorm()(x) if c.norm_after_block else x


class Model(Layer):
    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> tuple[jax.Array, jax.Array]:
        c = self.config
        x, valid = Subsample(c)(batch, dropout)
        angles = np.arange(x.shape[1], dtype=np.float32)[:, None] * c.position_speeds()
        x = dropout(x * c.input_scale + np.concatenate([np.sin(angles), np.cos(angles)], 1))
        for _ in range(c.layers):
            x = ConformerBlock(c)(x, valid, dropout)
        return Dense(c.vocab_size)(LayerNorm()(x)), 1 - valid[..., 0]
