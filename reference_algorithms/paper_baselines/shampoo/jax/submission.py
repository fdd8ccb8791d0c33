"""Distributed Shampoo in JAX. The formulas are in `../hyperparameters.py`."""

import collections
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import parameters, step
from reference_algorithms.paper_baselines.shampoo.blocks import Kind, Layout
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class Stack(NamedTuple):
    """The state of all blocks of one shape. The lists have an entry for each axis."""

    m: jax.Array
    v: jax.Array | None
    grams: list[jax.Array]
    roots: list[jax.Array]


def _gram(g: jax.Array, axis: int) -> jax.Array:
    rows = jnp.moveaxis(g, axis, 1).reshape(len(g), g.shape[axis], -1)
    return rows @ rows.mT


def _eigh(matrices: jax.Array) -> Any:
    # On the CPU a batched call waits for the thread pool that it runs in. With as many calls at
    # once as there are cores, jaxlib 0.10 deadlocks.
    if jax.default_backend() == "cpu":
        return jax.lax.map(jnp.linalg.eigh, matrices)
    return jnp.linalg.eigh(matrices)


def _root(gram: jax.Array, epsilon: float, exponent: float | np.ndarray) -> jax.Array:
    def power(matrix: jax.Array) -> jax.Array:
        values, vectors = _eigh(matrix)
        values = values - jnp.minimum(values.min(-1, keepdims=True), 0) + epsilon
        return (vectors * values[:, None, :] ** exponent) @ vectors.mT

    def in_float64() -> jax.Array:
        with jax.enable_x64():
            return power(gram.astype(jnp.float64)).astype(gram.dtype)

    root = power(gram)  # A decomposition that fails gives NaN.
    checked: jax.Array = jax.lax.cond(jnp.isfinite(root).all(), lambda: root, in_float64)
    return checked


def _all_roots(stacks: list[Stack], t: jax.Array, h: Hyperparameters) -> list[list[jax.Array]]:
    """Matrices of one size are decomposed together, since each call takes long to compile."""
    roots, by_size = [list(stack.roots) for stack in stacks], collections.defaultdict(list)
    for index, stack in enumerate(stacks):
        for axis, gram in enumerate(stack.grams):
            by_size[gram.shape[1]].append((index, axis, gram, h.exponent(len(stack.grams))))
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
        grams=[
            average(old, _gram(g, i), h.one_minus_beta2) for i, old in enumerate(state.grams, 1)
        ],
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


def scale_by_shampoo(layout: Layout, h: Hyperparameters) -> optax.GradientTransformation:
    def init(params: Any) -> Any:
        stacks = [_init_stack(kind, blocks, h) for kind, blocks in layout.blocks.items()]
        return jnp.zeros((), jnp.int32), stacks

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        (leaves, structure), t = jax.tree.flatten(grads), state[0] + 1
        blocks = layout.stack(leaves)
        stacks = [_accumulate(g, old, h) for g, old in zip(blocks, state[1], strict=True)]
        roots = jax.lax.cond(
            h.roots_are_due(t), lambda: _all_roots(stacks, t, h), lambda: [s.roots for s in stacks]
        )
        stacks = [stack._replace(roots=new) for stack, new in zip(stacks, roots, strict=True)]
        directions = [_direction(g, stack, t, h) for g, stack in zip(blocks, stacks, strict=True)]
        return jax.tree.unflatten(structure, layout.unstack(directions)), (t, stacks)

    return optax.GradientTransformation(init, update)


def shampoo(
    params: Any, types: Any, h: Hyperparameters, step_hint: int
) -> optax.GradientTransformation:
    """`types` is a tree like `params`."""
    h, shapes = h.fitted(step_hint), [leaf.shape for leaf in jax.tree.leaves(params)]
    layout = Layout(shapes, jax.tree.leaves(types), h, jnp.concatenate, jnp.transpose)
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


def init_optimizer_state(
    workload: spec.Workload,
    model_params: spec.ParameterContainer,
    model_state: spec.ModelAuxiliaryState,
    hyperparameters: spec.Hyperparameters,
    rng: spec.RandomState,
) -> spec.OptimizerState:
    h = Hyperparameters.of(hyperparameters)
    types = parameters.types_like(model_params, workload.model_params_types)
    return step.init(workload, model_params, shampoo(model_params, types, h, workload.step_hint), h)
