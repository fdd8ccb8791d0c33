"""The roles and matrix views of a Flax model's parameters."""

from collections.abc import Mapping
from typing import Any

from algoperf import spec
from algoperf.baseline.roles import Parameter, Role, role_of

PER_HEAD_LAYERS = ("query", "key", "value")  # Their kernels are [inputs, heads, head size].


def describe(workload: Any, params: spec.ParameterContainer) -> Any:
    """Returns a tree like `params`, with a `Parameter` in each array's place."""

    def walk(tree: Mapping[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
        layer = {name: x.shape for name, x in tree.items() if not isinstance(x, Mapping)}
        return {
            name: _parameter(workload, (*path, name), layer)
            if name in layer
            else walk(child, (*path, name))
            for name, child in tree.items()
        }

    return walk(params, ())


def _parameter(workload: Any, path: tuple[str, ...], layer: dict[str, Any]) -> Parameter:
    shape, is_output = layer[path[-1]], workload.is_output_params(path[0])
    is_embedding = any("embedding" in part for part in path)
    role = role_of(path[-1], layer, is_embedding=is_embedding, is_output=is_output)
    axes, owner = tuple(range(len(shape))), path[-2] if len(path) > 1 else ""
    window = axes[:-2] if "conv" in owner.lower() else ()
    if role in (Role.NORM, Role.BIAS):
        outputs = axes
    elif owner in PER_HEAD_LAYERS:
        outputs = axes[1:]
    elif "Transpose" in owner:  # It maps each pixel to a whole window.
        outputs = (axes[-1], *window)
    else:
        outputs = axes[-1:]
    return Parameter("/".join(path), shape, role, is_output, outputs, window)
