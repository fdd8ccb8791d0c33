"""The roles and matrix views of a module's parameters."""

from typing import Any

import torch
from torch import nn

from algoperf.baseline.roles import Parameter, Role, role_of


def describe(workload: Any, model: nn.Module) -> dict[torch.Tensor, Parameter]:
    """Returns each of `model.parameters()` with its description. Names lack wrappers' prefixes."""
    found = dict[torch.Tensor, Parameter]()
    for name, (path, tensor) in zip(workload.param_shapes, model.named_parameters(), strict=True):
        found[tensor] = _parameter(workload, name, model.get_submodule(path.rpartition(".")[0]))
    return found


def _parameter(workload: Any, name: str, owner: nn.Module) -> Parameter:
    layer = {leaf: tuple(x.shape) for leaf, x in owner.named_parameters(recurse=False)}
    leaf, is_output = name.rpartition(".")[2], workload.is_output_params(name)
    is_embedding = "embed" in name or isinstance(owner, nn.Embedding)
    role = role_of(leaf, layer, is_embedding=is_embedding, is_output=is_output)
    axes = tuple(range(len(layer[leaf])))
    window = () if role == Role.EMBEDDING else axes[2:]
    if role in (Role.NORM, Role.BIAS):
        outputs = axes
    elif role == Role.EMBEDDING and not isinstance(owner, nn.Linear):
        outputs = axes[-1:]
    elif isinstance(owner, nn.ConvTranspose2d):  # It maps each pixel to a whole window.
        outputs = axes[1:]
    else:
        outputs = axes[:1]
    return Parameter(name, layer[leaf], role, is_output, outputs, window)
