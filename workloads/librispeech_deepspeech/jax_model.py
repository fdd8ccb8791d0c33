"""DeepSpeech in Flax. Layer names are the official ones.

Only the recurrent product stays in the LSTM's loop, which runs both directions at once. The input
products, and the gradients of all kernels, are each one large product outside it.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Dropout
from workloads.librispeech_deepspeech.config import Config
from workloads.speech.jax_layers import BatchNorm, Dense, LayerNorm, Subsample
from workloads.speech.jax_layers import example_batch as example_batch
from workloads.speech.jax_layers import output_parameters as output_parameters

BATCH_NORM_FOLLOWS_MODE = True
GATES = "ifgo"


def _scan(inputs: jax.Array, kernels: jax.Array, valid: jax.Array) -> jax.Array:
    """Takes the gates' input terms as [frame, direction, batch, gate], and returns the states."""

    def step(carry: Any, frame: Any) -> Any:
        (cell, hidden), (term, is_valid) = carry, frame
        i, f, g, o = jnp.split(term + hidden @ kernels, len(GATES), -1)
        # Going backward, the padding comes first, and must leave the state at 0.
        cell = (nn.sigmoid(f) * cell + nn.sigmoid(i) * jnp.tanh(g)) * is_valid
        hidden = nn.sigmoid(o) * jnp.tanh(cell)
        return (cell, hidden), hidden

    start = jnp.zeros((*inputs.shape[1:3], kernels.shape[1]), inputs.dtype)
    states: jax.Array = jax.lax.scan(step, (start, start), (inputs, valid))[1]
    return states


recur = jax.custom_jvp(_scan)


@recur.defjvp
def _recur_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """A change of the kernels acts as a change of the input terms, by the state before each."""
    (inputs, kernels, valid), (d_inputs, d_kernels, _) = primals, tangents
    states, linear = jax.linearize(lambda x: _scan(x, kernels, valid), inputs)
    before = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    return states, linear(d_inputs + jnp.einsum("tdbh,dhg->tdbg", before, d_kernels))


class Gate(nn.Module):
    """The parameters of one gate's input term or recurrent term."""

    shape: tuple[int, int]
    is_recurrent: bool

    def setup(self) -> None:
        init = nn.initializers.orthogonal() if self.is_recurrent else nn.initializers.lecun_normal()
        self.kernel = self.param("kernel", init, self.shape)
        if self.is_recurrent:
            self.bias = self.param("bias", nn.initializers.zeros, self.shape[1:])


class Cell(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the input terms of all gates and frames, and the recurrent kernel."""
        units = x.shape[-1] // 2
        inputs = [Gate((2 * units, units), False, name=f"i{gate}").kernel for gate in GATES]
        hidden = [Gate((units, units), True, name=f"h{gate}") for gate in GATES]
        terms = x @ jnp.concatenate(inputs, 1) + jnp.concatenate([gate.bias for gate in hidden])
        return terms, jnp.concatenate([gate.kernel for gate in hidden], 1)


class LSTMSequenceEncoder(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return Cell(name="cell")(x)


class BothWays(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array) -> jax.Array:
        x, valid = x.swapaxes(0, 1), valid.swapaxes(0, 1)
        terms, kernels = zip(LSTMSequenceEncoder()(x), LSTMSequenceEncoder()(x[::-1]), strict=True)
        states = recur(jnp.stack(terms, 1), jnp.stack(kernels), jnp.stack([valid, valid[::-1]], 1))
        return jnp.concatenate([states[:, 0], states[::-1, 1]], -1).swapaxes(0, 1)


class LSTM(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array) -> jax.Array:
        return BothWays(name="LSTM")(x, valid)


def _norm(c: Config, x: jax.Array, valid: jax.Array) -> jax.Array:
    return BatchNorm(c.batch_norm_momentum)(x, valid) if c.batch_norm else LayerNorm()(x)


class BatchRNN(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        return LSTM()(_norm(self.config, x, valid), valid)


class FeedForwardModule(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, dropout: Dropout) -> jax.Array:
        c = self.config
        return dropout(getattr(nn, c.activation)(Dense(c.width)(_norm(c, x, valid))) * valid)


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> tuple[jax.Array, jax.Array]:
        c = self.config
        x, valid = Subsample(c, getattr(nn, c.activation))(batch, dropout)
        x = dropout(x)
        for layer in [BatchRNN] * c.lstm_layers + [FeedForwardModule] * c.dense_layers:
            y = layer(c)(x, valid, dropout)
            x = x + y if c.residual else y
        return Dense(c.vocab_size)(LayerNorm()(x) if c.batch_norm else x), 1 - valid[..., 0]
