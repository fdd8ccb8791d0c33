"""The Vision Transformer in Flax. Layer names are the official ones."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import XAVIER, Conv, Dropout, attention, xavier_dense
from workloads.imagenet_vit.config import LAYER_NORM_EPSILON, Config


class Attention(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, memory: jax.Array) -> jax.Array:
        c = self.config
        query, key, value = (
            nn.DenseGeneral((c.heads, c.head_size), kernel_init=XAVIER, name=name)(y).swapaxes(1, 2)
            for name, y in {"query": x, "key": memory, "value": memory}.items()
        )
        mixed = attention(query / c.head_size**0.5, key, value, None, Dropout()).swapaxes(1, 2)
        return nn.DenseGeneral(c.width, axis=(-2, -1), kernel_init=XAVIER, name="out")(mixed)


class MlpBlock(nn.Module):
    config: Config
    glu: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        hidden = nn.gelu(xavier_dense(self.config.mlp_width)(x))
        if self.glu:
            hidden *= xavier_dense(self.config.mlp_width)(hidden)
        return xavier_dense(self.config.width)(dropout(hidden))


class Block(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        def residual(x: jax.Array, name: str, branch: Callable[..., jax.Array]) -> jax.Array:
            norm = nn.LayerNorm(LAYER_NORM_EPSILON, name=name)
            return x + dropout(branch(norm(x))) if c.pre_ln else norm(x + dropout(branch(x)))

        c = self.config
        attend = Attention(c, name="MultiHeadDotProductAttention_1")
        x = residual(x, "LayerNorm_0", lambda y: attend(y, y))
        return residual(
            x, "LayerNorm_2", lambda y: MlpBlock(c, c.glu, name="MlpBlock_3")(y, dropout)
        )


class Encoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        c = self.config
        for index in range(c.layers):
            x = Block(c, name=f"encoderblock_{index}")(x, dropout)
        return nn.LayerNorm(LAYER_NORM_EPSILON, name="encoder_layernorm")(x) if c.pre_ln else x


class MAPHead(nn.Module):
    """Pools the patches by attending to them from a learned probe."""

    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        c = self.config
        probe = jnp.tile(self.param("probe", XAVIER, (1, 1, c.width)), (len(x), 1, 1))
        pooled = Attention(c, name="MultiHeadDotProductAttention_0")(probe, x)[:, 0]
        return pooled + MlpBlock(c)(nn.LayerNorm(LAYER_NORM_EPSILON)(pooled), Dropout())


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        c, patch = self.config, (self.config.patch_size,) * 2
        x = Conv(c.width, patch, patch, "VALID", name="conv_patch_extract")(batch["inputs"])
        x = dropout(x.reshape(len(x), -1, c.width) + c.position_codes())
        x = Encoder(c, name="Transformer")(x, dropout)
        x = MAPHead(c)(x) if c.attention_pooling else x.mean(1)
        x = nn.tanh(nn.Dense(c.width, name="pre_logits")(x))
        return nn.Dense(c.classes, kernel_init=nn.initializers.zeros, name="head")(x)


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, config.image_size, config.image_size, 3))}


def output_parameters(config: Config) -> list[str]:
    return ["head"]
