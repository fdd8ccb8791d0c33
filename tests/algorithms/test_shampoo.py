"""Shampoo's blocks and published points, beyond the contract that all algorithms share."""

import importlib
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.baseline.roles import Parameter, Role
from reference_algorithms.paper_baselines.shampoo import hyperparameters as shampoo
from reference_algorithms.paper_baselines.shampoo.blocks import Layout
from tests.algorithms import formulas
from tests.support import ROOT, to_numpy

FOLDER = ROOT / "reference_algorithms/paper_baselines"
PUBLISHED = json.loads((FOLDER / "shampoo/competition_search_space.json").read_text())
# With blocks of at most 6: a scalar, merged axes, remainders on one and two axes, and rank 3.
SHAPES = [(), (5,), (6, 4), (6, 4), (1, 2, 3, 5), (14,), (13, 8), (3, 4, 7), (9, 4)]
ROLES = [Role.HIDDEN] * 8 + [Role.EMBEDDING]
STEPS, HINT = 55, 100


def described(shapes, roles):
    return [Parameter("", *pair, False, ()) for pair in zip(shapes, roles, strict=True)]


def problem():
    """Gradients whose rows and columns differ in scale, so that preconditioning matters."""
    rng = np.random.default_rng(0)
    params = [(0.01 * rng.standard_normal(shape)).astype(np.float32) for shape in SHAPES]
    scales = [np.exp(0.5 * rng.standard_normal(shape)) for shape in SHAPES]
    grads = [0.01 * s * (0.3 + rng.standard_normal((STEPS, *s.shape))) for s in scales]
    return [np.asarray(p) for p in params], [g.astype(np.float32) for g in grads]


def optimize(framework, h, params, grads):
    module = importlib.import_module(
        f"reference_algorithms.paper_baselines.shampoo.{framework}.submission"
    )
    if framework == "jax":
        import jax
        import optax

        optimizer = module.shampoo(described(SHAPES, ROLES), h, HINT)
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for step in range(STEPS):
            updates, state = update([g[step] for g in grads], state, params)
            params = optax.apply_updates(params, updates)
        return [np.asarray(p) for p in params]
    import torch

    from algoperf.torch_backend.devices import device

    params = [torch.tensor(p, device=device()) for p in params]
    optimizer = module.Shampoo(dict(zip(params, described(SHAPES, ROLES), strict=True)), h, HINT)
    for step in range(STEPS):
        for tensor, g in zip(params, grads, strict=True):
            tensor.grad = torch.tensor(g[step], device=device())
        optimizer.param_groups[0]["lr"] = h.schedule(HINT)(step)
        optimizer.step()
    return [to_numpy(p) for p in params]


def distance(found, wanted, start):
    """The error, relative to how far the parameters moved."""
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted - start)


@pytest.mark.parametrize(
    "point", [*(pytest.param(i, marks=pytest.mark.slow) for i in (0, 1, 3, 4)), 2]
)
def test_shampoo_follows_its_formula_past_four_roots(framework, point, monkeypatch):
    if point in (2, 4):  # The paths for large blocks, at this test's small sizes.
        module = f"{shampoo.__package__}.{framework}.submission"
        monkeypatch.setattr(f"{module}.BAND_ROWS", 2)
        monkeypatch.setattr(
            f"{module}.{'LARGE_BLOCK' if framework == 'jax' else 'PIECE_ELEMENTS'}", 30
        )
    params, grads = problem()
    small = {"max_preconditioner_dim": 6, "precondition_frequency": 12}
    values = PUBLISHED[point] | small | {"precondition_embeddings": False}
    results = optimize(framework, shampoo.Hyperparameters(**values), params, grads)
    for start, g, kind, found in zip(params, grads, ROLES, results, strict=True):
        arguments = start.astype(float), g.astype(float), values, HINT
        only_grafted = formulas.shampoo(*arguments, graft_only=True)
        wanted = only_grafted if kind == Role.EMBEDDING else formulas.shampoo(*arguments)
        assert distance(found, wanted, start) < 2e-4
        if start.size > 1 and kind != Role.EMBEDDING:
            assert distance(found, only_grafted, start) > 0.02


def test_a_failed_decomposition_is_done_again_in_float64(framework, monkeypatch):
    module = importlib.import_module(
        f"reference_algorithms.paper_baselines.shampoo.{framework}.submission"
    )
    library = module.jnp if framework == "jax" else module.torch
    real = library.linalg.eigh

    def eigh(matrix, **options):
        values, vectors = real(matrix, **options)
        return values * (1 if matrix.dtype == library.float64 else math.nan), vectors

    monkeypatch.setattr(library.linalg, "eigh", eigh)
    root = (
        module.jax.jit(module._root, static_argnums=(1, 2)) if framework == "jax" else module._root
    )
    found = root(library.asarray(np.diag(np.float32([4, 16]))[None]), 0.0, -0.5)
    np.testing.assert_allclose(to_numpy(found)[0], np.diag([0.5, 0.25]), atol=1e-6)


@given(
    st.lists(st.lists(st.integers(1, 9), max_size=4).map(tuple), min_size=1, max_size=4),
    st.integers(1, 12),
)
def test_blocks_cover_each_element_once(shapes, limit):
    h = shampoo.Hyperparameters(max_preconditioner_dim=limit, precondition_frequency=1).fitted(1)
    layout = Layout(described(shapes, [Role.HIDDEN] * len(shapes)), h, np.concatenate, np.transpose)
    tensors = [i * 10**4 + np.arange(math.prod(s)).reshape(s) for i, s in enumerate(shapes)]
    stacks = layout.stack(tensors)
    assert all(max(stack.shape[1:]) <= limit for stack in stacks)
    assert len({stack.shape[1:] for stack in stacks}) == len(stacks)
    assert sum(stack.size for stack in stacks) == sum(tensor.size for tensor in tensors)
    for found, wanted in zip(layout.unstack(stacks), tensors, strict=True):
        assert np.array_equal(found, wanted)


def test_the_default_adapts_to_short_runs_and_published_points_do_not():
    def fitted(hint, **values):
        h = shampoo.Hyperparameters(**values).fitted(hint)
        return h.precondition_frequency, h.max_merged_dim, h.precondition_embeddings

    assert fitted(10_666) == fitted(900, **PUBLISHED[0]) == (100, 1024, True)
    assert fitted(900) == (30, 112, False)
    assert shampoo.Hyperparameters().fitted(120_000) == shampoo.Hyperparameters(
        **PUBLISHED[0]
    ).fitted(120_000)
    assert shampoo.Hyperparameters(beta2=0.5).fitted(1).one_minus_beta2 == 0.5


@pytest.mark.parametrize("space", ["tuning_search_space.json", "competition_search_space.json"])
def test_shampoo_runs_with_both_published_search_spaces(run, stage, space):
    path = FOLDER / "shampoo/pytorch/submission.py"
    outcome = run(path, "-t", FOLDER / "shampoo" / space, "-m", 2)
    assert outcome.result["status"] == "completed"
