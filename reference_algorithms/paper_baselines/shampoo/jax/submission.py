"""Distributed Shampoo in JAX. The formulas are in `../hyperparameters.py`."""

import collections
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.jax_backend import roles, sharing, step
from reference_algorithms.common.jax.linalg import batched
from reference_algorithms.paper_baselines.shampoo.blocks import Kind, Layout
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params

# On a CPU, large blocks are worked through one by one, which keeps them in the cache, and their
# Gram matrices in bands that leave out most of the upper triangle.
LARGE_BLOCK, BAND_ROWS, MOST_BANDS = 1 << 16, 128, 4


class Stack(NamedTuple):
    """The state of all blocks of one shape. The lists have an entry for each axis."""

    m: jax.Array
    v: jax.Array | None
    grams: list[jax.Array]
    roots: list[jax.Array]

    @property
    def is_shared(self) -> bool:
        return bool(self.grams)


def _by_block(stack: jax.Array) -> bool:
    is_large = len(stack) > 1 and stack.ndim > 2 and math.prod(stack.shape[1:]) >= LARGE_BLOCK
    return is_large and jax.default_backend() == "cpu"


def _rows(g: jax.Array, axis: int) -> jax.Array:
    rows = jnp.moveaxis(g, axis, 1).reshape(len(g), g.shape[axis], -1)
    # On a CPU, a product that XLA folds the transpose into is half as fast.
    return jax.lax.optimization_barrier(rows) if jax.default_backend() == "cpu" else rows


def _update_gram(gram: jax.Array, g: jax.Array, axis: int, share: float) -> jax.Array:
    """Only the lower triangle is kept right, since `eigh` reads no more."""
    length = g.shape[axis]
    if not _by_block(g):
        rows = _rows(g, axis)
        return (1 - share) * gram + share * (rows @ rows.mT)

    def one_block(index: jax.Array, gram: jax.Array) -> jax.Array:
        rows, band = _rows(g[index][None], axis)[0], max(BAND_ROWS, -(-length // MOST_BANDS))
        for start in range(0, length, band):
            new, corner = rows[start : start + band] @ rows[: start + band].T, (index, start, 0)
            old = jax.lax.dynamic_slice(gram, corner, (1, *new.shape))
            gram = jax.lax.dynamic_update_slice(gram, (1 - share) * old + share * new, corner)
        return gram

    updated: jax.Array = jax.lax.fori_loop(0, len(g), one_block, gram)
    return updated


def _root(gram: jax.Array, epsilon: float, exponent: float | np.ndarray) -> jax.Array:
    def power(matrix: jax.Array) -> jax.Array:
        values, vectors = batched(
            functools.partial(jnp.linalg.eigh, symmetrize_input=False), matrix
        )
        values = values - jnp.minimum(values.min(-1, keepdims=True), 0) + epsilon
        return (vectors * values[:, None, :] ** exponent) @ vectors.mT

    def in_float64() -> jax.Array:
        with jax.enable_x64():
            return power(gram.astype(jnp.float64)).astype(gram.dtype)

    root = power(gram)  # A decomposition that fails gives NaN.
    checked: jax.Array = jax.lax.cond(jnp.isfinite(root).all(), lambda: root, in_float64)
    return checked


def _all_roots(
    stacks: list[list[jax.Array]], t: jax.Array, h: Hyperparameters
) -> list[list[jax.Array]]:
    """Takes each stack's Gram matrices. Those of one size go together, to save compile time."""
    roots, by_size = [list(stack) for stack in stacks], collections.defaultdict(list)
    for index, stack in enumerate(stacks):
        for axis, gram in enumerate(stack):
            by_size[gram.shape[1]].append((index, axis, gram, h.exponent(len(stack))))
    for group in by_size.values():
        indices, axes, grams, exponents = zip(*group, strict=True)
        counts = [len(gram) for gram in grams]
        corrected = jnp.concatenate(grams) / (1 - (1 - h.one_minus_beta2) ** t)
        exponent = np.repeat(exponents, counts).astype(np.float32)[:, None, None]
        found = _root(corrected, h.epsilon, exponent)
        for index, axis, root in zip(
            indices, axes, jnp.split(found, np.cumsum(counts)[:-1]), strict=True
        ):
            roots[index][axis] = root
    return roots


def _precondition(x: jax.Array, roots: list[jax.Array]) -> jax.Array:
    if len(roots) == 2:
        return roots[0] @ x @ roots[1]
    # Each product takes the first axis and puts it last, so the order is restored in the end.
    for root in roots:
        x = jnp.einsum("bi...,bij->b...j", x, root)
    return x


def _norms(x: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum(x * x, axis=range(1, x.ndim), keepdims=True))


def _init_stack(kind: Kind, blocks: int, h: Hyperparameters) -> Stack:
    zeros = jnp.zeros((blocks, *kind.shape))
    squares = [jnp.zeros((blocks, n, n)) for n in kind.shape if kind.preconditioned]
    return Stack(zeros, zeros if h.uses_adam_graft(kind.preconditioned) else None, squares, squares)


def _accumulate(g: jax.Array, state: Stack, h: Hyperparameters) -> Stack:
    def average(old: jax.Array, new: jax.Array, share: float) -> jax.Array:
        return (1 - share) * old + share * new

    return state._replace(
        m=average(state.m, g, h.one_minus_beta1),
        v=None if state.v is None else average(state.v, g * g, h.one_minus_beta2),
        grams=[_update_gram(old, g, i, h.one_minus_beta2) for i, old in enumerate(state.grams, 1)],
    )


def _direction(g: jax.Array, state: Stack, t: jax.Array, h: Hyperparameters) -> jax.Array:
    beta1, beta2 = 1 - h.one_minus_beta1, 1 - h.one_minus_beta2
    m = beta1 * state.m + (1 - beta1) * g if h.use_nadam else state.m
    filtered = graft = m / (1 - beta1**t)
    if state.v is not None:
        graft = filtered / (jnp.sqrt(state.v / (1 - beta2**t)) + h.grafting_epsilon)
    if not state.roots:
        return graft
    p = _precondition(filtered, state.roots)
    return jnp.where(h.is_preconditioning(t), p * (_norms(graft) / (_norms(p) + 1e-16)), graft)


def _directions(g: jax.Array, state: Stack, t: jax.Array, h: Hyperparameters) -> jax.Array:
    if not _by_block(g):
        return _direction(g, state, t, h)

    def one_block(index: jax.Array, g: jax.Array) -> jax.Array:
        block, own = jax.tree.map(lambda x: x[index][None], (g, state))
        return jax.lax.dynamic_update_index_in_dim(g, _direction(block, own, t, h), index, 0)

    found: jax.Array = jax.lax.fori_loop(0, len(g), one_block, g)
    return found


def _update_stacks(pairs: list[tuple[jax.Array, Stack]], t: jax.Array, h: Hyperparameters) -> Any:
    """Takes each stack's gradients and state, and returns its directions and new state."""
    stacks = [_accumulate(g, old, h) for g, old in pairs]

    def new_roots(index: jax.Array, _: Any) -> Any:
        # Tied to the index, or XLA would move part of the work out of the loop.
        grams, _ = jax.lax.optimization_barrier(([stack.grams for stack in stacks], index))
        return _all_roots(grams, t, h)

    # A loop of no or one round. A `cond` would copy the roots on every step that keeps them.
    rounds, old = h.roots_are_due(t).astype(int), [stack.roots for stack in stacks]
    roots = jax.lax.fori_loop(0, rounds, new_roots, old)
    stacks = [stack._replace(roots=new) for stack, new in zip(stacks, roots, strict=True)]
    return [(_directions(g, s, t, h), s) for (g, _), s in zip(pairs, stacks, strict=True)]


def scale_by_shampoo(layout: Layout, h: Hyperparameters) -> optax.GradientTransformation:
    """Each device keeps and works on its share of the preconditioned blocks."""
    shared = {kind: blocks for kind, blocks in layout.blocks.items() if kind.preconditioned}

    def init(params: Any) -> Any:
        stacks = {kind: _init_stack(kind, blocks, h) for kind, blocks in layout.blocks.items()}
        stacks |= {kind: sharing.pad(stacks[kind], blocks) for kind, blocks in shared.items()}
        return jnp.zeros((), jnp.int32), list(stacks.values())

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        (leaves, structure), t = jax.tree.flatten(grads), state[0] + 1
        pairs = dict(
            zip(layout.blocks, zip(layout.stack(leaves), state[1], strict=True), strict=True)
        )
        padded = [sharing.pad(pairs[kind], blocks) for kind, blocks in shared.items()]
        found = sharing.on_shares(functools.partial(_update_stacks, h=h), padded, t)
        for (kind, blocks), (direction, stack) in zip(shared.items(), found, strict=True):
            pairs[kind] = sharing.gather(direction, blocks), stack
        for kind in (kind for kind in layout.blocks if kind not in shared):
            stack = _accumulate(*pairs[kind], h)
            pairs[kind] = _direction(pairs[kind][0], stack, t, h), stack
        directions, stacks = zip(*pairs.values(), strict=True)
        return jax.tree.unflatten(structure, layout.unstack(directions)), (t, list(stacks))

    return optax.GradientTransformation(init, update)


def shampoo(
    parameters: list[Parameter], h: Hyperparameters, step_hint: int
) -> optax.GradientTransformation:
    h = h.fitted(step_hint)
    layout = Layout(parameters, h, jnp.concatenate, jnp.transpose)
    # `trace` sums where the formula averages, so it is scaled by 1 - momentum.
    momentum = (
        optax.trace(1 - h.one_minus_momentum, nesterov=True),
        optax.scale(h.one_minus_momentum),
    )
    return optax.chain(
        scale_by_shampoo(layout, h),
        optax.add_decayed_weights(h.weight_decay),
        *(momentum if h.use_momentum else ()),
        optax.scale_by_learning_rate(h.schedule(step_hint)),
    )


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    parameters = jax.tree.leaves(roles.describe(workload, params))
    return step.init(workload, params, shampoo(parameters, h, workload.step_hint), h)
