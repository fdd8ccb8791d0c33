"""The Transformer in Flax. Layer names are the official ones, since optimizers go by them."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import XAVIER, Dropout, attention, xavier_dense
from workloads.wmt.config import LAYER_NORM_EPSILON, Config, Masks, attention_masks


class KeysValues(NamedTuple):
    """Each [batch, head, position, size]."""

    keys: jax.Array
    values: jax.Array


class Attention(nn.Module):
    config: Config

    def setup(self) -> None:
        c = self.config
        self.query, self.key, self.value = (
            nn.DenseGeneral((c.heads, c.head_size), use_bias=False, kernel_init=XAVIER)
            for _ in range(3)
        )
        self.out = nn.DenseGeneral(c.width, axis=(-2, -1), use_bias=False, kernel_init=XAVIER)

    def project(self, memory: jax.Array) -> KeysValues:
        return KeysValues(self.key(memory).swapaxes(1, 2), self.value(memory).swapaxes(1, 2))

    def __call__(
        self, x: jax.Array, memory: KeysValues, mask: jax.Array, dropout: Dropout
    ) -> jax.Array:
        query = self.query(x).swapaxes(1, 2) * self.config.query_scale
        return self.out(attention(query, *memory, mask, dropout).swapaxes(1, 2))


class MlpBlock(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        c = self.config
        hidden = getattr(nn, c.activation)(xavier_dense(c.mlp_width)(x))
        if c.glu:
            hidden *= xavier_dense(c.mlp_width)(x)
        return xavier_dense(c.width)(dropout(hidden))


def layer_norm(name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(LAYER_NORM_EPSILON, name=name)


class Layer(nn.Module):
    """An encoder layer or, when it is given the source, a decoder layer."""

    config: Config

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        mask: jax.Array,
        dropout: Dropout,
        source: jax.Array | KeysValues | None = None,
        source_mask: jax.Array | None = None,
        with_past: Callable[[KeysValues], KeysValues] = lambda present: present,
    ) -> jax.Array:
        """Decoding passes the source already projected, and its cache through `with_past`."""

        def residual(x: jax.Array, branch: Callable[[jax.Array], jax.Array]) -> jax.Array:
            if self.config.pre_ln:
                return x + dropout(branch(layer_norm()(x)))
            return layer_norm()(x + dropout(branch(x)))

        own = Attention(self.config, name="MultiHeadDotProductAttention_0")
        x = residual(x, lambda y: own(y, with_past(own.project(y)), mask, dropout))
        if source is not None and source_mask is not None:
            cross = Attention(self.config, name="MultiHeadDotProductAttention_1")
            memory = source if isinstance(source, KeysValues) else cross.project(source)
            x = residual(x, lambda y: cross(y, memory, source_mask, dropout))
        return residual(x, lambda y: MlpBlock(self.config)(y, dropout))


class Encoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, dropout: Dropout) -> jax.Array:
        for i in range(self.config.layers):
            x = Layer(self.config, name=f"encoderblock_{i}")(x, mask, dropout)
        return layer_norm("encoder_layernorm")(x) if self.config.pre_ln else x


class Decoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(
        self, y: jax.Array, source: jax.Array, masks: Masks, dropout: Dropout
    ) -> jax.Array:
        for i in range(self.config.layers):
            layer = Layer(self.config, name=f"encoderdecoderblock_{i}")
            y = layer(y, masks.decoder, dropout, source, masks.cross)
        return layer_norm("encoderdecoder_layernorm")(y) if self.config.pre_ln else y


class Model(nn.Module):
    config: Config

    def setup(self) -> None:
        c = self.config
        self.shared_embedding = nn.Embed(
            c.vocab_size, c.width, embedding_init=nn.initializers.normal(1 / c.embedding_scale)
        )
        self.encoder, self.decoder = Encoder(c), Decoder(c)

    def embed(self, tokens: jax.Array, positions: jax.Array | None = None) -> jax.Array:
        codes = jnp.asarray(self.config.position_codes())
        at = slice(tokens.shape[1]) if positions is None else positions
        return self.shared_embedding(tokens) * self.config.embedding_scale + codes[at]

    def logits(self, y: jax.Array) -> jax.Array:
        return self.shared_embedding.attend(y * self.config.logit_scale)

    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        masks = attention_masks(batch, jnp.arange(batch["targets"].shape[1]))
        x = dropout(self.embed(batch["inputs"], batch.get("inputs_position")))
        # The whole row moves, so a packed sentence starts from the end mark of the one before.
        previous = jnp.pad(batch["targets"][:, :-1], ((0, 0), (1, 0)))
        y = dropout(self.embed(previous, batch.get("targets_position")))
        return self.logits(self.decoder(y, self.encoder(x, masks.encoder, dropout), masks, dropout))


def example_batch(config: Config) -> spec.Batch:
    return dict.fromkeys(("inputs", "targets"), jnp.ones((1, 2), jnp.int32))


def output_parameters(config: Config) -> list[str]:
    return ["shared_embedding"]
