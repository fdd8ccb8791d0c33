"""Every reference algorithm trains every mini workload: all of it nightly, else a sample."""

import functools
import itertools

import numpy as np
import pytest

import algoperf
from algoperf.run.algorithms import shipped_algorithms
from algoperf.run.submission import find_source, load
from algoperf.workload.registry import all_definitions
from reference_algorithms.benchmark.target_setting.hyperparameters import Hyperparameters
from tests.support import FRAMEWORKS, to_numpy

ALGORITHMS = list(shipped_algorithms())
WORKLOADS = [each.name for each in all_definitions() if each.name == each.base]
# PyTorch has each algorithm and each workload. JAX compiles for long, and the contract covers it.
SAMPLE = {("pytorch", *pair) for pair in zip(ALGORITHMS, itertools.cycle(WORKLOADS))}
SAMPLE |= {("jax", "soap", "mnist")}
CELLS = [
    pytest.param(*cell, marks=[] if cell in SAMPLE else pytest.mark.slow)
    for cell in itertools.product(FRAMEWORKS, ALGORITHMS, WORKLOADS)
]
STEPS, STEP_HINT = 12, 300  # Past SOAP's and Shampoo's tenth step, where they decompose.

# On so few rows, SGD's rates overshoot after a short warm-up. These get a longer one.
OVERSHOOTING = {"momentum", "nesterov", "target_setting"}


@functools.cache
def workload_and_batch(name, framework):
    workload = algoperf.get_workload(name, framework)
    size = min(workload.settings.batch_size, 8)
    queue = workload._build_input_queue(workload.backend.key(0), "train", None, size)
    batch = next(queue)
    queue.close()
    return workload, batch


class Losses(list):
    def append_scalar_metrics(self, metrics, step):
        self.append(float(to_numpy(metrics["loss"])))


@pytest.mark.parametrize(("framework", "algorithm", "name"), CELLS)
def test_the_loss_of_a_repeated_batch_falls(framework, algorithm, name, monkeypatch):
    monkeypatch.setattr("algoperf.baseline.MOST_STEPS_BETWEEN_LOGS", 10)
    (workload, batch), losses = workload_and_batch(name, framework), Losses()
    submission, key = load(find_source(algorithm, framework)), workload.backend.key(0)
    assert submission.get_batch_size(name) % 8 == 0
    workload.micro_batches = 2 if framework == "pytorch" or algorithm == "adamw" else 1
    params, model_state = workload.init_model_fn(key)
    workload.metrics_logger, random_state = losses, workload.backend.random_state()
    workload.step_hint = STEP_HINT * (10 if algorithm in OVERSHOOTING else 1)
    state = submission.init_optimizer_state(workload, params, model_state, None, key)
    for step in range(STEPS):
        # The same dropout masks each time.
        workload.backend.set_random_state(random_state)
        state, params, model_state = submission.update_params(
            workload, params, model_state, batch, state, step, key
        )
    assert workload.backend.all_finite(params)
    assert np.isfinite(losses).all() and losses[-1] < losses[0], losses


@pytest.mark.parametrize(
    ("name", "scale", "rule", "warmup", "peak"),
    [
        ("criteo1tb", "full", "nadamw", 159, 0.0033313215673016375),
        ("imagenet_resnet_gelu", "full", "momentum", 6999, 4.131896390902391),
        ("librispeech_conformer", "full", "adamw", 1199, 0.002106913873888147),
        ("fastmri", "mini", "nesterov", 37, 0.028609),
    ],
)
def test_target_setting_takes_the_workloads_point(name, scale, rule, warmup, peak):
    workload = algoperf.get_workload(name, "pytorch", scale)
    found, point, steps = Hyperparameters().point(workload)
    rate = point.schedule(steps)
    assert (found, steps, point.dropout_rate) == (rule, workload.step_hint * 3 // 4, None)
    assert point.label_smoothing == (0.2 if "resnet" in name else 0)
    assert [rate(1), rate(warmup)] == pytest.approx([peak / warmup, peak])
