"""SOAP in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.jax_backend import roles, sharing, step
from reference_algorithms.common.jax.linalg import batched
from reference_algorithms.common.matrices import Matrices
from reference_algorithms.leaderboard.soap.hyperparameters import Hyperparameters, rotate
from reference_algorithms.paper_baselines.adamw.jax.submission import adamw

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class Stack(NamedTuple):
    """The state of all matrices of one kind. The lists have an entry, or None, for each side."""

    m: jax.Array
    v: jax.Array
    grams: list[Any]
    bases: list[Any]

    @property
    def is_shared(self) -> bool:
        return True


def _init_stack(shape: tuple[int, ...], sides: tuple[bool, bool]) -> Stack:
    blocks, *lengths = shape
    pairs = zip(lengths, sides, strict=True)
    squares = [jnp.zeros((blocks, n, n)) if is_rotated else None for n, is_rotated in pairs]
    stack: Stack = sharing.pad(Stack(jnp.zeros(shape), jnp.zeros(shape), squares, squares), blocks)
    return stack


def _update_stack(g: jax.Array, state: Stack, t: jax.Array, h: Hyperparameters) -> Any:
    """At t = 0 the direction and the moments stay zero."""
    m = optax.incremental_update(g * (t > 0), state.m, h.one_minus_beta1)
    v = optax.incremental_update(rotate(g * (t > 0), state.bases) ** 2, state.v, 1 - h.beta2)
    count = jnp.maximum(t, 1)
    d = jnp.sqrt(v / (1 - h.beta2**count)) + h.epsilon
    n = rotate(m, state.bases) / (1 - (1 - h.one_minus_beta1) ** count) / d
    grams = [
        None if old is None else optax.incremental_update(x @ x.mT, old, 1 - h.beta2)
        for old, x in zip(state.grams, (g, g.mT), strict=True)
    ]
    return rotate(n, state.bases, back=True), Stack(m, v, grams, state.bases)


def _new_bases(grams: Any, bases: Any, t: jax.Array, h: Hyperparameters) -> Any:
    def first() -> Any:
        return jax.tree.map(lambda gram: batched(jnp.linalg.eigh, gram)[1][..., ::-1], grams)

    def refined() -> Any:
        return jax.tree.map(lambda gram, q: batched(jnp.linalg.qr, gram @ q)[0], grams, bases)

    is_due = t % h.precondition_frequency == 0
    return jax.lax.switch(is_due * (1 + (t > 0)), [lambda: bases, first, refined])


def scale_by_soap(parameters: list[Parameter], h: Hyperparameters) -> optax.GradientTransformation:
    matrices = Matrices(parameters, jnp.stack, h.sides)
    counts = [shape[0] for shape in matrices.shapes]

    def init(params: Any) -> Any:
        return jnp.zeros((), jnp.int32), list(map(_init_stack, matrices.shapes, matrices.kinds))

    def on_device(pairs: list[Any], t: jax.Array) -> Any:
        directions, stacks = zip(*(_update_stack(g, s, t, h) for g, s in pairs), strict=True)
        bases = _new_bases([s.grams for s in stacks], [s.bases for s in stacks], t, h)
        return directions, [s._replace(bases=new) for s, new in zip(stacks, bases, strict=True)]

    def update(grads: Any, state: Any, params: Any) -> tuple[Any, Any]:
        (leaves, structure), t = jax.tree.flatten(grads), state[0]
        pairs = list(map(sharing.pad, zip(matrices.stack(leaves), state[1], strict=True), counts))
        directions, stacks = sharing.on_shares(on_device, pairs, t)
        found = matrices.unstack(list(map(sharing.gather, directions, counts)))
        updates = jax.tree.unflatten(structure, found)
        return optax.tree.add_scale(updates, h.weight_decay * (t > 0), params), (t + 1, stacks)

    return optax.GradientTransformation(init, update)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    parameters, hint = roles.describe(workload, params), workload.step_hint
    soap = optax.chain(
        scale_by_soap([each for each in jax.tree.leaves(parameters) if each.is_matrix], h),
        optax.scale_by_learning_rate(h.schedule(hint)),
    )
    labels = jax.tree.map(lambda each: "soap" if each.is_matrix else "adamw", parameters)
    optimizer = optax.partition({"soap": soap, "adamw": adamw(h, hint)}, labels)
    return step.init(workload, params, optimizer, h)
