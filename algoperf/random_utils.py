"""Random keys for submissions: JAX's own under JAX, pairs of int32 under PyTorch."""

from typing import Any

import numpy as np

from algoperf import backend, spec

_BOUND = 2**31 - 1


def _jax_random(key: spec.RandomState = None) -> Any:
    """Returns `jax.random` in a JAX run. A PyTorch run must not import it."""
    is_int32_pair = isinstance(key, list | np.ndarray) and np.asarray(key).dtype.kind == "i"
    if is_int32_pair or backend.default_framework() != "jax":
        return None
    import jax

    return jax.random


def _draw(seed: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.random.RandomState(np.mod(seed, _BOUND)).randint(_BOUND, size=shape, dtype=np.int32)


def PRNGKey(seed: int) -> spec.RandomState:
    random = _jax_random()
    return random.PRNGKey(seed) if random else _draw(seed, (2, 2))[0]


def split(seed: spec.RandomState, num: int = 2) -> spec.RandomState:
    random = _jax_random(seed)
    return random.split(seed, num) if random else _draw(seed, (num, 2))


def fold_in(seed: spec.RandomState, data: int) -> spec.RandomState:
    random = _jax_random(seed)
    return random.fold_in(seed, data) if random else [_draw(seed, (1,))[0], data]
