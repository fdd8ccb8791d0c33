"""The device's half of beam search, in JAX.

Every new shape costs a compilation. So one layer is compiled and called for each of the stack's,
and rows and cache change size in large steps only.
"""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from algoperf.jax_backend.devices import to_device
from algoperf.jax_backend.layers import Dropout
from workloads.wmt.beam_search import BEAMS, CANDIDATES, first_cache_length
from workloads.wmt.config import Config
from workloads.wmt.jax_model import Attention, KeysValues, Layer, Model, layer_norm

_jit = functools.partial(jax.jit, static_argnums=0)


def _times(weight: jax.Array, x: jax.Array) -> jax.Array:
    """x @ weight.T. With few rows, a CPU is over twice as fast with the weight on the left."""
    return jax.lax.optimization_barrier(weight @ x.reshape(-1, weight.shape[1]).T).T


@jax.jit
def _transpose_kernels(layer: Any) -> Any:
    """Makes each of a layer's kernels an [outputs, inputs] matrix, for `_transposed_dense`."""

    def transpose(path: Any, array: jax.Array) -> jax.Array:
        if path[-1].key != "kernel":
            return array
        inputs = math.prod(array.shape[: 2 if path[-2].key == "out" else 1])
        return array.reshape(inputs, -1).T

    return jax.tree.map_with_path(transpose, layer)


def _transposed_dense(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
    layer = context.module
    if not isinstance(layer, nn.Dense | nn.DenseGeneral) or context.method_name != "__call__":
        return call(*args, **kwargs)
    (x,), params = args, layer.variables["params"]
    y = _times(params["kernel"], x) + params.get("bias", 0)
    return y.reshape(*x.shape[:2], *np.atleast_1d(layer.features))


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
    slot: int,
    visible: jax.Array,
    source: KeysValues,
    source_mask: jax.Array,
) -> tuple[Any, KeysValues]:
    def with_past(present: KeysValues) -> KeysValues:
        nonlocal cache
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=2)
        cache = jax.tree.map(lambda old, new: write(old, new, slot), cache, present)
        return cache

    arguments = y, visible[:, None], Dropout(), source, source_mask, with_past
    with nn.intercept_methods(_transposed_dense):
        return Layer(config).apply({"params": params}, *arguments), cache


@_jit
def _best_next(config: Config, table: Any, norm: Any, y: jax.Array) -> Any:
    if config.pre_ln:
        y = jnp.asarray(layer_norm().apply({"params": norm}, y))
    logits = _times(table["embedding"], y * config.logit_scale)
    best, tokens = jax.lax.top_k(logits, CANDIDATES)
    return best - jax.nn.logsumexp(logits, axis=-1, keepdims=True), tokens


@jax.jit
def _take_rows(tree: Any, rows: jax.Array) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


@jax.jit
def _take_slots(cache: KeysValues, slots: jax.Array) -> KeysValues:
    take = jax.vmap(lambda row, index: row[:, index])
    return KeysValues(take(cache.keys, slots), take(cache.values, slots))


class Decoder:
    """Implements `beam_search.Decoder`."""

    shrink_factor = 4

    def __init__(self, config: Config, params: Any, inputs: np.ndarray) -> None:
        self._config, self._params = config, params
        self._sources, self._source_mask = _encode(config, params, to_device(inputs))
        self._layers = [_transpose_kernels(layer) for layer in _layers(config, params)]
        self.slots = first_cache_length(inputs.shape[1])
        empty = np.zeros((len(inputs), config.heads, self.slots, config.head_size), np.float32)
        self._caches = [KeysValues(*to_device([empty, empty.copy()])) for _ in self._sources]

    def step(
        self, tokens: np.ndarray, position: int, visible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        config, table = self._config, self._params["shared_embedding"]
        mask = np.zeros((*tokens.shape, self.slots), bool)
        mask[:, :, : visible.shape[2]] = visible
        on_device = to_device(mask)
        y = _embed(config, table, tokens, position)
        for i, params in enumerate(self._layers):
            source = self._sources[i], self._source_mask
            y, self._caches[i] = _layer_step(
                config, params, y, self._caches[i], visible.shape[2] - BEAMS, on_device, *source
            )
        norm = self._params["decoder"].get("encoderdecoder_layernorm")
        log_probs, best = jax.device_get(_best_next(config, table, norm, y))
        return log_probs, best

    def keep(self, rows: np.ndarray) -> None:
        state = self._caches, self._sources, self._source_mask
        self._caches, self._sources, self._source_mask = _take_rows(state, rows)

    def rearrange(self, slots: np.ndarray) -> None:
        self.slots = slots.shape[1]
        self._caches = [_take_slots(cache, slots) for cache in self._caches]
