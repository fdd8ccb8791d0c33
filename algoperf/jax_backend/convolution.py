"""2-D convolution whose kernel's gradient is a matrix product on a CPU.

XLA's own CPU routine for that gradient runs at a tenth to a half of a product's rate. Only the
derivative is rewritten, so forward mode and `vmap` still work. A 1x1 one is a product outright.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from algoperf.jax_backend.precision import is_bfloat16

Padding = tuple[tuple[int, int], ...]
SMALLEST_KERNEL = 8192  # Below that the copies cost more than the product saves.


def convolve(
    x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Any, **unused: Any
) -> jax.Array:
    """Takes NHWC images and an HWIO kernel, with no dilation and no groups."""
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], strides, padding)
    if is_bfloat16():  # Convolutions do not follow that setting.
        with jax.default_matmul_precision("default"):
            rounded = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
            return _native(*rounded, strides, padding).astype(x.dtype)
    function: Callable[..., jax.Array] = _native
    if jax.default_backend() == "cpu" and kernel.shape[:2] == (1, 1):
        function = _as_product
    elif jax.default_backend() == "cpu" and kernel.size >= SMALLEST_KERNEL:
        function = _on_cpu
    return function(x, kernel, tuple(strides), tuple(map(tuple, padding)))


def _native(x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Padding) -> jax.Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)


def _shifts(x: jax.Array, axis: int, taps: int, stride: int) -> jax.Array:
    """Puts what each tap along an axis sees side by side, as more channels."""
    span = (x.shape[axis] - taps) // stride * stride + 1
    views = [jax.lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(taps)]
    return jnp.concatenate(views, -1)


def _as_product(
    x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Padding
) -> jax.Array:
    height, width, _, outputs = kernel.shape
    x = _shifts(jnp.pad(x, ((0, 0), *padding, (0, 0))), 2, width, strides[1])
    if strides[0] > 1:
        x, matrix = _shifts(x, 1, height, strides[0]), kernel.reshape(-1, outputs)
        return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:3], outputs)
    # Shifting the results, and not the inputs a second time, copies a third as much.
    matrix = kernel.reshape(height, -1, outputs).swapaxes(0, 1).reshape(x.shape[-1], -1)
    terms = (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:3], -1)
    rows = x.shape[1] - height + 1
    parts = enumerate(jnp.split(terms, height, -1))
    return functools.reduce(jnp.add, (part[:, tap : tap + rows] for tap, part in parts))


_on_cpu = jax.custom_jvp(_native, nondiff_argnums=(2, 3))


@_on_cpu.defjvp
def _derivative(strides: Sequence[int], padding: Padding, primals: Any, tangents: Any) -> Any:
    (x, kernel), (d_x, d_kernel) = primals, tangents
    change = _native(d_x, kernel, strides, padding) + _as_product(x, d_kernel, strides, padding)
    return _on_cpu(x, kernel, strides, padding), change
