"""What makes a step faster or smaller must leave it the same step."""

import functools
import resource

import numpy as np
import psutil
import pytest
import torch

import algoperf
from algoperf import spec
from algoperf.workload.flavors import V1_0
from tests.support import to_numpy

TRAIN, EVAL = spec.ForwardPassMode.TRAIN, spec.ForwardPassMode.EVAL
# PyTorch cannot trace its fused LSTM, which runs between compiled parts.
TRACEABLE = [name for name in V1_0.budgets if name != "librispeech_deepspeech"]
QUICK_IN_JAX = ("criteo1tb", "fastmri")


def start(name, framework):
    workload = algoperf.get_workload(name, framework)
    key = workload.backend.key(0)
    workload.backend.configure(tf32=False, cold=False)
    queue = workload._build_input_queue(key, "train", None, workload.settings.batch_size)
    return workload, key, queue, *workload.init_model_fn(key)


def loss_and_gradient(workload, params, state, batch, key, rate=0.0):
    def loss(params):
        outputs, _ = workload.model_fn(params, batch, state, TRAIN, key, False, rate)
        return workload.loss_fn(batch["targets"], outputs, batch.get("weights"))["summed"]

    if workload.framework == "jax":
        import jax

        value, grads = jax.jit(jax.value_and_grad(loss))(params)
        grads = jax.tree.leaves(grads)
    else:
        torch.manual_seed(0)
        grads = torch.autograd.grad(value := loss(params), [*params.parameters()])
    return to_numpy(value), np.concatenate([to_numpy(grad).ravel() for grad in grads])


@pytest.mark.parametrize(
    ("name", "framework"),
    [(name, "pytorch") for name in V1_0.budgets]
    + [
        pytest.param(name, "jax", marks=() if name in QUICK_IN_JAX else pytest.mark.slow)
        for name in V1_0.budgets
    ],
)
def test_bfloat16_changes_the_gradient_only_by_rounding(name, framework):
    workload, key, queue, params, state = start(name, framework)
    step = functools.partial(loss_and_gradient, workload, params, state, next(queue), key)
    exact_loss, exact = step()
    workload.precision = "bf16"
    loss, rounded = step()
    assert loss.dtype == rounded.dtype == np.float32
    assert loss == pytest.approx(exact_loss, rel=0.02)
    assert 1e-5 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.2


def test_precision_is_recorded_and_never_mixed(run, cli, tmp_path):
    plain, half = run("nadamw", "-m", 2), run("nadamw", "-m", 2, "--precision=bf16", name="half")
    assert (plain.result["precision"], half.result["precision"]) == ("float32", "bf16")
    assert plain.weights() != half.weights()
    run("nadamw", "-m", 3, "--resume_last_run", name="half").assert_refused("precision")
    scored = cli("score", "--submission_directory", tmp_path / "runs", "--output_dir", tmp_path)
    scored.assert_refused("precision=bf16")


@pytest.mark.parametrize("name", TRACEABLE)
def test_a_model_is_one_graph_and_a_dropout_schedule_adds_one_more(name, monkeypatch):
    workload, key, queue, model, _ = start(name, "pytorch")
    batch, graphs = next(queue), []
    _, eager = loss_and_gradient(workload, model, None, batch, key)

    def count(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    whole = functools.partial(model.compile, backend=count, fullgraph=True)
    monkeypatch.setattr(model, "compile", whole)
    monkeypatch.setattr(workload.backend, "_is_compiled", False)  # Put back after the test.
    workload.backend.compile(model, workload.loss_fn)
    _, traced = loss_and_gradient(workload, model, None, batch, key)
    np.testing.assert_allclose(traced, eager, atol=1e-4 * abs(eager).max())
    for rate in (0.1, 0.1, 0.2, 0.3, 0.05):
        loss_and_gradient(workload, model, None, next(queue), key, rate)
    assert 1 <= len(graphs) <= 3


def test_a_rate_that_is_a_tensor_drops_that_share():
    from algoperf.torch_backend.layers import dropout

    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_000), torch.tensor(0.25))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


@pytest.fixture
def fits_rows(monkeypatch):
    """Asks for more memory than there is, whenever the model is given over so many rows."""
    from algoperf.workload.workload import Workload

    def limit(most, mode=TRAIN, model_fn=Workload.model_fn):
        def greedy(workload, params, batch, state, its_mode, *others):
            if its_mode == mode and len(batch["targets"]) > most:
                torch.empty(2 * psutil.virtual_memory().total, device=batch["targets"].device)
            return model_fn(workload, params, batch, state, its_mode, *others)

        monkeypatch.setattr(Workload, "model_fn", greedy)

    return limit


def test_a_batch_that_does_not_fit_names_the_micro_batches_that_do(run, fits_rows):
    fits_rows(3)
    before, failed = resource.getrlimit(resource.RLIMIT_DATA), run("nadamw", "-m", 2)
    assert failed.code == 1 and "Traceback" not in failed.err
    assert "Micro-batches of 2 rows fit: pass --micro_batches=4" in failed.result["error"]
    assert failed.result["error"] in failed.out
    assert resource.getrlimit(resource.RLIMIT_DATA) == before
    assert run("nadamw", "-m", 2, "--micro_batches=4", "--resume_last_run").code == 0


def test_a_submission_with_its_own_step_is_told_the_size(run, fits_rows, submit):
    fits_rows(4)
    own = submit("""
        from algoperf import spec

        def data_selection(workload, queue, *others):
            return next(queue)

        def update_params(workload, current_param_container, batch, **others):
            mode = spec.ForwardPassMode.TRAIN
            workload.model_fn(current_param_container, batch, None, mode, None, False)
            return None, current_param_container, None
    """)
    assert "4 rows at once fit" in run(own, "-m", 2).result["error"]


def test_nothing_fits(run, fits_rows):
    fits_rows(0)
    assert "No micro-batch fits" in run("nadamw", "-m", 2).result["error"]


def test_an_evaluation_that_does_not_fit_names_its_own_flag(run, fits_rows):
    fits_rows(4, EVAL)
    assert "--config.eval_batch_size" in run("nadamw", "-m", 2).result["error"]
    assert run("nadamw", "-m", 2, "--config.eval_batch_size=4", "--resume_last_run").code == 0
