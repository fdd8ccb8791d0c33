"""Each optimizer, in both frameworks, against its formula."""

import dataclasses
import importlib
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.baseline import StepOptions, WarmupCosine
from algoperf.spec import ParameterType
from reference_algorithms.paper_baselines.nadamw import hyperparameters as nadamw
from reference_algorithms.paper_baselines.shampoo import hyperparameters as shampoo
from reference_algorithms.paper_baselines.shampoo.blocks import Layout
from tests.algorithms import formulas
from tests.support import ROOT, tiny_workload, to_numpy

FOLDER = ROOT / "reference_algorithms/paper_baselines"
PUBLISHED = json.loads((FOLDER / "shampoo/competition_search_space.json").read_text())
# With blocks of at most 6: a scalar, merged axes, remainders on one and two axes, and rank 3.
SHAPES = [(), (5,), (6, 4), (6, 4), (1, 2, 3, 5), (14,), (13, 8), (3, 4, 7), (9, 4)]
TYPES = [ParameterType.WEIGHT] * 8 + [ParameterType.EMBEDDING]
STEPS, HINT = 55, 100


def problem():
    """Gradients whose rows and columns differ in scale, so that preconditioning matters."""
    rng = np.random.default_rng(0)
    params = [(0.01 * rng.standard_normal(shape)).astype(np.float32) for shape in SHAPES]
    scales = [np.exp(0.5 * rng.standard_normal(shape)) for shape in SHAPES]
    grads = [0.01 * s * (0.3 + rng.standard_normal((STEPS, *s.shape))) for s in scales]
    return [np.asarray(p) for p in params], [g.astype(np.float32) for g in grads]


def optimize(framework, name, h, params, grads):
    module = importlib.import_module(
        f"reference_algorithms.paper_baselines.{name}.{framework}.submission"
    )
    if framework == "jax":
        import jax
        import optax

        optimizer = (
            module.nadamw(h, HINT) if name == "nadamw" else module.shampoo(params, TYPES, h, HINT)
        )
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for step in range(STEPS):
            updates, state = update([g[step] for g in grads], state, params)
            params = optax.apply_updates(params, updates)
        return [np.asarray(p) for p in params]
    import torch

    from algoperf.torch_backend.devices import device

    params = [torch.tensor(p, device=device()) for p in params]
    optimizer = (
        module.NAdamW(params, h) if name == "nadamw" else module.Shampoo(params, TYPES, h, HINT)
    )
    for step in range(STEPS):
        for tensor, g in zip(params, grads, strict=True):
            tensor.grad = torch.tensor(g[step], device=device())
        optimizer.param_groups[0]["lr"] = h.schedule(HINT)(step)
        optimizer.step()
    return [to_numpy(p) for p in params]


def distance(found, wanted, start):
    """The error, relative to how far the parameters moved."""
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted - start)


def test_nadamw_follows_its_formula(framework):
    (params, grads), h = problem(), nadamw.Hyperparameters(weight_decay=5.0)
    for start, g, found in zip(
        params, grads, optimize(framework, "nadamw", h, params, grads), strict=True
    ):
        wanted = formulas.nadamw(start.astype(float), g.astype(float), dataclasses.asdict(h), HINT)
        assert distance(found, wanted, start) < 1e-4


@pytest.mark.parametrize("point", range(5))
def test_shampoo_follows_its_formula_past_four_roots(framework, point):
    params, grads = problem()
    small = {"max_preconditioner_dim": 6, "precondition_frequency": 12}
    values = PUBLISHED[point] | small | {"precondition_embeddings": False}
    results = optimize(framework, "shampoo", shampoo.Hyperparameters(**values), params, grads)
    for start, g, kind, found in zip(params, grads, TYPES, results, strict=True):
        arguments = start.astype(float), g.astype(float), values, HINT
        only_grafted = formulas.shampoo(*arguments, graft_only=True)
        wanted = only_grafted if kind == ParameterType.EMBEDDING else formulas.shampoo(*arguments)
        assert distance(found, wanted, start) < 2e-4
        if start.size > 1 and kind != ParameterType.EMBEDDING:
            assert distance(found, only_grafted, start) > 0.02


def test_a_failed_decomposition_is_done_again_in_float64(framework, monkeypatch):
    module = importlib.import_module(
        f"reference_algorithms.paper_baselines.shampoo.{framework}.submission"
    )
    library = module.jnp if framework == "jax" else module.torch
    real = library.linalg.eigh

    def eigh(matrix):
        values, vectors = real(matrix)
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
    layout = Layout(shapes, [ParameterType.WEIGHT] * len(shapes), h, np.concatenate, np.transpose)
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
def test_shampoo_runs_with_both_published_search_spaces(run, stage, framework, space):
    path = FOLDER / "shampoo" / framework / "submission.py"
    outcome = run(path, "-t", FOLDER / "shampoo" / space, "-m", 2, framework=framework)
    assert outcome.result["status"] == "completed"


@given(st.integers(0, 400), st.integers(1, 200), st.floats(0, 1))
def test_the_schedule_follows_its_formula_and_stays_at_zero(step, hint, warmup_factor):
    found = WarmupCosine(2.0, hint, warmup_factor)(step)
    assert found == pytest.approx(formulas.rate(step, 2.0, hint, warmup_factor), abs=1e-12)


@pytest.mark.parametrize("clip", [None, 1e-3])
def test_the_shared_step_descends_the_clipped_mean_loss(framework, data_dir, clip):
    workload, logged = tiny_workload(framework), []
    key, options = workload.backend.key(0), StepOptions(dropout_rate=0.0, grad_clip=clip)
    params, _ = workload.init_model_fn(key)
    batch = next(workload._build_input_queue(key, "train", data_dir, 8))
    workload.metrics_logger = type(
        "Logger", (), {"append_scalar_metrics": lambda _, m, s: logged.append(m)}
    )()
    if framework == "jax":
        import jax
        import optax

        from algoperf.jax_backend import step

        state, tensors = step.init(workload, params, optax.sgd(1.0), options), jax.tree.leaves
    else:
        import torch

        from algoperf.torch_backend import step

        state = step.init(torch.optim.SGD(params.parameters()), lambda _: 1.0, options)
        tensors = torch.nn.Module.parameters
    before = np.concatenate([to_numpy(tensor).ravel() for tensor in tensors(params)])
    _, params, _ = step.update_params(workload, params, None, batch, state, 0, key)
    after = np.concatenate([to_numpy(tensor).ravel() for tensor in tensors(params)])
    assert 4 < float(logged[0]["loss"]) < 8
    assert np.linalg.norm(after - before) == pytest.approx(
        clip or float(logged[0]["grad_norm"]), rel=5e-3
    )
