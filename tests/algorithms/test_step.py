"""The shared train step, and the schedules."""

import importlib
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algoperf
from algoperf.backend import FRAMEWORKS
from algoperf.baseline import StepOptions, WarmupCosine, WarmupLinear
from algoperf.errors import InputError
from algoperf.run import checkpoint
from tests.algorithms import formulas, toy


@given(st.integers(0, 400), st.integers(1, 200), st.floats(0, 1))
def test_the_cosine_follows_its_formula_and_stays_at_zero(step, hint, warmup_factor):
    found = WarmupCosine(2.0, hint, warmup_factor)(step)
    assert found == pytest.approx(formulas.rate(step, 2.0, hint, warmup_factor), abs=1e-12)


@given(st.integers(0, 400), st.integers(20, 200), st.floats(0.05, 0.5), st.floats(0.1, 1))
def test_the_linear_schedule_follows_its_formula(step, hint, warmup, decay):
    h = {"warmup_factor": warmup, "decay_steps_factor": decay, "end_factor": 0.1}
    wanted = formulas.linear_rate(step, h | {"learning_rate": 2.0}, hint)
    assert WarmupLinear(2.0, hint, **h)(step) == pytest.approx(wanted)


def on_toy(framework, init, curvature=0.0, **point):
    """`init(step, workload, params, options)` gives the optimizer state."""
    step = importlib.import_module(f"algoperf.{FRAMEWORKS[framework]}_backend.step")
    submission = types.SimpleNamespace(
        init_optimizer_state=StepOptions.initializer(lambda *arguments: init(step, *arguments)),
        update_params=step.update_params,
        prepare_for_eval=step.prepare_for_eval,
    )
    return toy.Run(submission, framework, point or None, curvature)


def sgd(step, workload, params, options, **hooks):
    if workload.framework == "jax":
        import optax

        return step.init(workload, params, optax.sgd(1.0), options, **hooks)
    import torch

    return step.init(torch.optim.SGD(params.parameters()), lambda _: 1.0, options, **hooks)


def descended(steps, scale=1.0):
    return {name: toy.START[name] - scale * g[:steps].sum(0) for name, g in toy.GRADS.items()}


@pytest.mark.parametrize(("clip", "micro_batches"), [(None, 1), (0.01, 4)])
def test_it_descends_the_clipped_mean_loss_of_all_micro_batches(framework, clip, micro_batches):
    run, logged = on_toy(framework, sgd, grad_clip=clip, micro_batches=micro_batches), {}
    run.toy.metrics_logger = types.SimpleNamespace(
        append_scalar_metrics=lambda m, _: logged.update(m)
    )
    norm = np.sqrt(sum((g[0] ** 2).sum() for g in toy.GRADS.values()))
    loss = sum((g[0] * toy.START[name]).sum() for name, g in toy.GRADS.items())
    assert toy.distance(run.train(1), descended(1, clip / (norm + 1e-6) if clip else 1)) < 1e-3
    assert [float(logged["loss"]), float(logged["grad_norm"])] == pytest.approx([loss, norm], 1e-4)


@pytest.mark.parametrize("count", [0, 1.5, 3])
def test_a_bad_count_of_micro_batches_is_refused(count):
    with pytest.raises(InputError, match=f"micro_batches is {count}"):
        on_toy("pytorch", sgd, micro_batches=count).train(1)


def with_eval_weights(framework):
    def doubled(*arguments):
        if framework == "pytorch":
            return 2 * arguments[0]
        import optax

        return optax.tree.scale(2, arguments[1])

    return on_toy(framework, lambda *arguments: sgd(*arguments, eval_weights=doubled))


def test_evaluation_weights_are_swapped_in_and_out_also_across_a_checkpoint(framework, tmp_path):
    run, fresh = with_eval_weights(framework), with_eval_weights(framework)
    trained = run.train(2)
    for _ in range(2):
        run.call(run.submission.prepare_for_eval)
        assert toy.distance(run.weights(), {name: 2 * x for name, x in trained.items()}) == 0
    checkpoint.save(tmp_path, 2, [run.params, run.state], run.toy.backend, False)
    restored = checkpoint.restore(tmp_path, [fresh.params, fresh.state], run.toy.backend)
    fresh.step, (fresh.params, fresh.state) = 2, restored
    for each in (run, fresh):
        each.eval_results.append((2, {}))
        assert toy.distance(each.train(4), descended(4)) < 1e-4


def test_evaluation_weights_without_prepare_for_eval_are_an_error(framework):
    run = with_eval_weights(framework)
    run.eval_results.append((0, {}))
    with pytest.raises(InputError, match=r"prepare_for_eval = step\.prepare_for_eval"):
        run.train(1)


@pytest.mark.slow
def test_optimizers_that_search_along_a_line_get_the_loss(framework):
    def lbfgs(step, workload, params, options):
        if framework == "jax":
            import optax

            search = optax.scale_by_backtracking_linesearch(5)
            return step.init(workload, params, optax.lbfgs(linesearch=search), options)
        import torch

        return step.init(torch.optim.LBFGS(params.parameters()), None, options)

    run = on_toy(framework, lbfgs, curvature=0.1)
    for _ in range(4):  # The same batch each time.
        run.step = 0
        found = run.train(1)
    assert toy.distance(found, {name: -g[0] / 0.1 for name, g in toy.GRADS.items()}) < 1e-2


def test_groups_and_optimizers_keep_the_ratio_of_their_rates():
    import torch

    def two(step, workload, model, options):
        first, *others = model.parameters()
        optimizers = [torch.optim.SGD([first], 0.1), torch.optim.SGD(others, 0.3)]
        return step.init(optimizers, lambda _: 1.0, options)

    found, (first, *others) = on_toy("pytorch", two).train(2), toy.SHAPES
    assert toy.distance(found, descended(2), [first]) < 1e-4
    assert toy.distance(found, descended(2, 3), others) < 1e-4


@pytest.mark.parametrize(("name", "updates"), [("sam", 4), ("schedule_free", 2)])
def test_extra_passes_update_batch_norm_as_often_as_they_should(name, updates):
    from algoperf.run.submission import find_source, load

    workload, submission = (
        algoperf.get_workload("cifar", "pytorch"),
        load(find_source(name, "pytorch")),
    )
    key = workload.backend.key(0)
    model, _ = workload.init_model_fn(key)
    state = submission.init_optimizer_state(workload, model, None, None, key)
    queue = workload._build_input_queue(key, "train", None, 8)
    for step in range(4):
        submission.update_params(workload, model, None, next(queue), state, step, key)
    queue.close()
    assert {int(x) for n, x in model.named_buffers() if "num_batches" in n} == {updates}
