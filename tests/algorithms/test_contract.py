"""One table of tests that every reference algorithm passes, through the submission API."""

import functools
import json

import numpy as np
import pytest

from algoperf.run import checkpoint
from algoperf.run.algorithms import shipped_algorithms
from algoperf.tuning.search_space import load_search_space
from tests.algorithms import formulas, toy
from tests.support import FRAMEWORKS

ALGORITHMS = shipped_algorithms()
# What differs from the default point, so that every term of the formula shows within the steps.
COMMON = {"weight_decay": 0.5, "warmup_factor": 0.1}
POINTS = {
    **dict.fromkeys(["adafactor", "adamw", "lamb", "nadamw", "qualification"], COMMON),
    **dict.fromkeys(["momentum", "nesterov"], COMMON | {"weight_decay": 0.01}),
    "ademamix": COMMON | {"beta3": 0.99},
    "lion": COMMON | {"learning_rate": 0.003},
    "muon": COMMON | {"adamw_weight_decay": 0.2},
    "sam": COMMON | {"rho": 0.5, "grad_clip": 0.1},
    "schedule_free": COMMON,
    "shampoo": COMMON | {"max_preconditioner_dim": 5, "precondition_frequency": 12},
    "soap": COMMON,
    "target_setting": {},
}
CURVATURE = {"sam": 0.1, "schedule_free": 0.1}  # These take their gradients at other points.
BY_LAYOUT = {
    "adafactor",
    "shampoo",
}  # They go by a kernel's axes, in each framework's own order.
SAVED_STEP = 17

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)


def start(name, framework, **options):
    return toy.Run(name, framework, POINTS[name] or None, CURVATURE.get(name, 0.0), **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives an algorithm's last weights, and those of a run resumed from its checkpoint."""

    @functools.cache
    def train(name, framework):
        run, folder = start(name, framework), tmp_path_factory.mktemp(name)
        run.toy.backend.configure(tf32=False, cold=False)
        run.train(SAVED_STEP)
        checkpoint.save(folder, SAVED_STEP, [run.params, run.state], run.toy.backend, False)
        weights, fresh = run.train(), start(name, framework)
        if framework == "jax":  # Spares compiling the step again.
            fresh.state = fresh.state[0], run.state[1]
        restored = checkpoint.restore(folder, [fresh.params, fresh.state], run.toy.backend)
        fresh.step, (fresh.params, fresh.state) = SAVED_STEP, restored
        return weights, fresh.train()

    return train


def by_formula(name, framework):
    h, hint = ALGORITHMS[name].default_point(120_000) | POINTS[name], toy.HINT
    if name == "target_setting":  # The toy has no point of its own.
        h, hint = ALGORITHMS["nadamw"].default_point(120_000), toy.HINT * 3 // 4
    formula = getattr(formulas, name, formulas.nadamw)
    if name in CURVATURE:
        theta = np.concatenate([np.ravel(x) for x in toy.START.values()]).astype(float)
        grads = np.concatenate([g.reshape(toy.STEPS, -1) for g in toy.GRADS.values()], 1)
        ends = np.cumsum([x.size for x in toy.START.values()])[:-1]
        found = np.split(formula(theta, grads, h, hint, CURVATURE[name]), ends)
        return {n: x.reshape(toy.SHAPES[n]) for n, x in zip(toy.SHAPES, found, strict=True)}

    def one(tensor):
        arrays = np.asarray(toy.START[tensor], float), toy.GRADS[tensor]
        if name in ("muon", "soap"):
            return formula(*arrays, h, hint, toy.kind(tensor))
        if name in BY_LAYOUT and framework == "jax":
            return toy.from_jax(tensor, formula(*(toy.to_jax(tensor, x) for x in arrays), h, hint))
        return formula(*arrays, h, hint)

    return {tensor: one(tensor) for tensor in toy.SHAPES}


def test_it_follows_its_formula(name, framework, trained):
    assert toy.distance(trained(name, framework)[0], by_formula(name, framework)) < 2e-4


def test_the_frameworks_agree(name, trained):
    tensors = [n for n in toy.SHAPES if name not in BY_LAYOUT or n != "conv.weight"]
    assert toy.distance(*(trained(name, each)[0] for each in FRAMEWORKS), tensors) < 2e-4


def test_it_survives_a_checkpoint(name, framework, trained):
    unbroken, resumed = trained(name, framework)
    assert toy.distance(resumed, unbroken) == 0


def test_its_search_spaces_name_only_its_hyperparameters(name):
    algorithm = ALGORITHMS[name]
    json.dumps(algorithm.default_point(120_000))
    paths = list(algorithm.folder.glob("*search_space*.json"))
    assert algorithm.folder / "tuning_search_space.json" in paths
    for path in paths:
        space = load_search_space(path, 5)
        middle = isinstance(space, dict) and {key: each.at(0.5) for key, each in space.items()}
        algorithm.check_points(space if middle is False else [middle], path)
        is_paper_baseline = (
            "paper" in str(path.parent.parent.name) and path.stem == "tuning_search_space"
        )
        if is_paper_baseline and name not in ("nadamw", "shampoo"):
            assert {key: algorithm.default_point(120_000)[key] for key in middle} == pytest.approx(
                middle
            )
