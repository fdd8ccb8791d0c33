"""The device's half of beam search, in JAX.

Every new shape costs a compilation. So one layer is compiled and called for each of the stack's,
and rows and cache change size in large steps only.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from algoperf.jax_backend.devices import to_device
from algoperf.jax_backend.layers import Dropout
from workloads.wmt.beam_search import BEAMS, CANDIDATES
from workloads.wmt.config import Config
from workloads.wmt.jax_model import Attention, KeysValues, Layer, Model, layer_norm

_jit = functools.partial(jax.jit, static_argnums=0)


@_jit
def _encode(config: Config, params: Any, inputs: jax.Array) -> tuple[list[Any], jax.Array]:
    """Returns each decoder layer's view of the source, and the source's mask."""
    model, mask = Model(config).bind({"params": params}), (inputs > 0)[:, None, None, :]
    source = model.encoder(model.embed(inputs), mask, Dropout())
    cross = (layer["MultiHeadDotProductAttention_1"] for layer in _layers(config, params))
    return [Attention(config).apply({"params": p}, source, method="project") for p in cross], mask


def _layers(config: Config, params: Any) -> list[Any]:
    return [params["decoder"][f"encoderdecoderblock_{i}"] for i in range(config.layers)]


@_jit
def _embed(config: Config, table: Any, tokens: jax.Array, position: int) -> Any:
    variables = {"params": {"shared_embedding": table}}
    return Model(config).apply(variables, tokens, position, method="embed")


@functools.partial(_jit, donate_argnames="cache")
def _layer_step(
    config: Config,
    params: Any,
    y: jax.Array,
    cache: KeysValues,
    position: int,
    visible: jax.Array,
    source: KeysValues,
    source_mask: jax.Array,
) -> tuple[Any, KeysValues]:
    def with_past(present: KeysValues) -> KeysValues:
        nonlocal cache
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=2)
        cache = jax.tree.map(lambda old, new: write(old, new, position * BEAMS), cache, present)
        return cache

    arguments = y, visible[:, None], Dropout(), source, source_mask, with_past
    return Layer(config).apply({"params": params}, *arguments), cache


@_jit
def _best_next(config: Config, table: Any, norm: Any, y: jax.Array) -> Any:
    if config.pre_ln:
        y = jnp.asarray(layer_norm().apply({"params": norm}, y))
    logits = Model(config).bind({"params": {"shared_embedding": table}}).logits(y)
    # On the CPU, XLA has a fast top-k only for matrices.
    flat = logits.reshape(-1, config.vocab_size)
    best, tokens = jax.lax.top_k(flat, CANDIDATES)
    return best - jax.nn.logsumexp(flat, axis=-1, keepdims=True), tokens


@jax.jit
def _take_rows(tree: Any, rows: jax.Array) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


@functools.partial(jax.jit, static_argnums=1)
def _widen(cache: Any, slots: int) -> Any:
    return jax.tree.map(
        lambda array: jnp.pad(array, ((0, 0), (0, 0), (0, slots - array.shape[2]), (0, 0))), cache
    )


class Decoder:
    """Implements `beam_search.Decoder`."""

    shrink_factor = 4

    def __init__(self, config: Config, params: Any, inputs: np.ndarray) -> None:
        self._config, self._params = config, params
        self._sources, self._source_mask = _encode(config, params, to_device(inputs))
        self._slots = inputs.shape[1] * BEAMS  # Most translations are as long as their source.
        empty = np.zeros((len(inputs), config.heads, self._slots, config.head_size), np.float32)
        self._caches = [to_device(KeysValues(empty, empty.copy())) for _ in self._sources]

    def step(
        self, tokens: np.ndarray, position: int, visible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        config, table = self._config, self._params["shared_embedding"]
        if visible.shape[2] > self._slots:
            self._slots = min(2 * self._slots, config.max_length * BEAMS)
            self._caches = _widen(self._caches, self._slots)
        mask = np.zeros((*tokens.shape, self._slots), bool)
        mask[:, :, : visible.shape[2]] = visible
        on_device = to_device(mask)
        y = _embed(config, table, tokens, position)
        for i, params in enumerate(_layers(config, self._params)):
            source = self._sources[i], self._source_mask
            y, self._caches[i] = _layer_step(
                config, params, y, self._caches[i], position, on_device, *source
            )
        norm = self._params["decoder"].get("encoderdecoder_layernorm")
        log_probs, best = jax.device_get(_best_next(config, table, norm, y))
        return log_probs, best

    def keep(self, rows: np.ndarray) -> None:
        state = self._caches, self._sources, self._source_mask
        self._caches, self._sources, self._source_mask = _take_rows(state, rows)
