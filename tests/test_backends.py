"""Dropout, random keys, settings, and the helpers that submissions import."""

import numpy as np
import pytest

from algoperf import random_utils
from algoperf.backend import load_backend
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import resolve
from tests.support import to_numpy


def two_masks(framework, rate, seed):
    backend = load_backend(framework)
    ones = backend.to_device({"x": np.ones((512, 513), np.float32)})["x"]
    if framework == "jax":
        import jax

        from algoperf.jax_backend.layers import Dropout

        @jax.jit
        def draw(key, traced_rate):
            dropout = Dropout(key, traced_rate)
            return dropout(ones), dropout(ones)

        return [to_numpy(mask) for mask in draw(backend.key(seed), rate)]
    import torch

    from algoperf.torch_backend.layers import dropout

    torch.manual_seed(seed)
    return [to_numpy(dropout(ones, rate)) for _ in range(2)]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_and_independent(framework, rate):
    (first, second), (other_seed, _) = two_masks(framework, rate, 0), two_masks(framework, rate, 1)
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert (first == 0).mean() == pytest.approx(rate, abs=0.004)
    shifted = [np.roll(mask, 1, axis) for mask in (first, second, other_seed) for axis in (0, 1)]
    for other in (second, other_seed, *shifted):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


def test_random_utils_follow_the_framework_in_use(framework):
    key = random_utils.PRNGKey(-3)
    first, second = random_utils.split(key)
    assert isinstance(key, np.ndarray) == (framework == "pytorch")
    assert np.shape(random_utils.split(random_utils.fold_in(key, 5), 3)) == (3, 2)
    assert first.tolist() != second.tolist()
    assert first.tolist() == random_utils.split(random_utils.PRNGKey(-3))[0].tolist()


def test_the_helpers_agree_with_where_the_harness_puts_things():
    from algoperf import jax_sharding_utils, pytorch_utils

    batch = {"x": np.zeros((8, 2), np.float32)}
    in_jax, in_torch = (load_backend(name).to_device(batch)["x"] for name in ("jax", "pytorch"))
    assert jax_sharding_utils.shard_along_batch_dim(batch)["x"].sharding == in_jax.sharding
    assert jax_sharding_utils.replicate(batch)["x"].sharding.is_fully_replicated
    assert pytorch_utils.pytorch_setup() == (False, 0, in_torch.device, int(in_torch.is_cuda))


def test_mini_settings_follow_the_submissions_batch_size():
    wmt = get_definition("wmt")
    baseline = resolve(wmt, "mini", V1_0)
    assert (baseline.batch_size, baseline.budget) == (
        wmt.mini.baseline_batch_size,
        baseline.step_hint,
    )
    assert baseline.step_hint >= 600
    larger = resolve(wmt, "mini", V1_0, batch_size=4 * 128 + 1)
    assert (larger.batch_size, larger.step_hint) == (
        4 * baseline.batch_size,
        baseline.step_hint // 4,
    )
    assert resolve(wmt, "mini", V1_0, batch_size=1).batch_size == 8
    longer = resolve(wmt, "mini", V1_0, overrides={"step_hint": "4000", "target": "none"})
    assert (longer.budget, longer.eval_period, longer.target) == (4000, 200, None)


@pytest.mark.parametrize("origin", ["generated", "official", "own"])
def test_a_target_holds_only_for_the_data_it_was_set_on(origin):
    mini, full = (resolve(get_definition("wmt"), s, V1_0, origin=origin) for s in ("mini", "full"))
    assert (mini.target is not None, full.target is not None) == (
        origin == "generated",
        origin == "official",
    )


def test_a_huge_table_has_the_gradient_of_a_small_one(monkeypatch):
    import jax

    from algoperf.jax_backend.tables import take_rows

    rng = np.random.default_rng(0)
    table, rows = rng.normal(size=(50, 4)).astype("f"), rng.integers(30, size=(20, 3))

    def gradient():
        return jax.jit(jax.grad(lambda x: (take_rows(x, rows) ** 3).sum()))(table)

    usual = gradient()
    monkeypatch.setattr("algoperf.allocator.LARGEST_KEPT", 0)
    np.testing.assert_allclose(gradient(), usual, rtol=1e-6)
    assert usual[:30].any() and not usual[30:].any()
