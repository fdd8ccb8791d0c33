"""Roles and matrix views mean the same in both frameworks, on every model."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algoperf
from algoperf.baseline.roles import Parameter, Role
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import all_definitions
from reference_algorithms.leaderboard.muon.hyperparameters import scale

QUICK = {*V1_0.budgets, "criteo1tb_layernorm", "imagenet_vit_map"}
NAMES = [
    pytest.param(each.name, marks=[] if each.name in QUICK else pytest.mark.slow)
    for each in all_definitions()
]
TIED = ("wmt", "finewebedu_lm")
WITH_EMBEDDINGS = (*TIED, "criteo1tb", "ogbg", "imagenet_vit_map")


def in_jax(name):
    import jax

    from algoperf.jax_backend import roles

    workload = algoperf.get_workload(name, "jax")
    params, _ = jax.eval_shape(workload.init_model_fn, workload.backend.key(0))
    return jax.tree.leaves(roles.describe(workload, params))


def in_pytorch(name):
    import torch

    from algoperf.torch_backend import parameters, roles

    workload = algoperf.get_workload(name, "pytorch")
    model, _ = workload.init_model_fn(workload.backend.key(0))
    found = list(roles.describe(workload, torch.nn.Sequential(model)).values())  # As if wrapped.
    for each, kind in zip(found, parameters.types(model).values(), strict=True):
        assert each.role == Role.NORM or "NORM" not in kind.name, each
    return found


def summary(parameters):
    """What holds however a framework fuses projections, or cuts a table into chunks."""
    totals = collections.Counter()
    for each in parameters:
        outputs, inputs = each.matrix_shape
        if each.role == Role.EMBEDDING:
            totals[each.role, each.is_output, outputs] += inputs
        elif each.role != Role.BIAS:  # PyTorch's LSTM has two where Flax's has one.
            window = math.prod(each.shape[axis] for axis in each.window_axes)
            totals[each.role, each.is_output, inputs, window] += outputs
    return totals


@pytest.mark.parametrize("name", NAMES)
def test_the_frameworks_describe_a_model_alike(name):
    parameters = in_pytorch(name)
    assert summary(in_jax(name)) == summary(parameters)
    (output,) = (each for each in parameters if each.is_output and each.is_matrix)
    assert output.role == (Role.EMBEDDING if name.startswith(TIED) else Role.HEAD)
    assert any(p.role == Role.EMBEDDING for p in parameters) == name.startswith(WITH_EMBEDDINGS)
    for each in (each for each in parameters if each.role in (Role.HIDDEN, Role.HEAD)):
        assert scale(each) == pytest.approx(math.sqrt(max(1, each.shape[0] / each.shape[1])))


@given(st.lists(st.integers(1, 4), max_size=4).map(tuple), st.data())
def test_the_matrix_view_has_the_outputs_as_rows_and_can_be_undone(shape, data):
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(0, len(shape)))]
    parameter = Parameter("", shape, Role.HIDDEN, False, tuple(axes))
    tensor = np.arange(math.prod(shape)).reshape(shape)
    matrix = parameter.to_matrix(tensor)
    first_output = tuple(0 if axis in axes else slice(None) for axis in range(len(shape)))
    assert matrix[0].tolist() == tensor[first_output].ravel().tolist()
    assert np.array_equal(parameter.from_matrix(matrix), tensor)
