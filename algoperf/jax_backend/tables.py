"""Rows of an embedding table, whose gradient is a fresh array of the table's size in every step.

On a CPU, faulting in gigabytes page by page takes longer than the rest of the step. So there the
gradient's zeros are written in huge pages. That path has no forward mode.
"""

from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from algoperf import allocator

IN_BOUNDS = "promise_in_bounds"


def take_rows(table: jax.Array, rows: jax.Array) -> jax.Array:
    is_one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    is_huge = table.size * table.dtype.itemsize > allocator.LARGEST_KEPT
    return (_on_cpu if is_one_cpu and is_huge else _take)(table, rows)


def _take(table: jax.Array, rows: jax.Array) -> jax.Array:
    return table.at[rows].get(mode=IN_BOUNDS)


def _write_zeros(context: Any, output: Any) -> None:
    array = np.asarray(output)
    allocator.ask_for_huge_pages(array.ctypes.data, array.nbytes)
    array.fill(0)


def _backward(saved: tuple[jax.Array, jax.Array], grads: jax.Array) -> tuple[jax.Array, None]:
    table, rows = saved
    zeros = buffer_callback(_write_zeros, jax.ShapeDtypeStruct(table.shape, table.dtype))()
    return zeros.at[rows].add(grads, mode=IN_BOUNDS), None


_on_cpu = jax.custom_vjp(_take)
_on_cpu.defvjp(lambda table, rows: (_take(table, rows), (table, rows)), _backward)
