"""The shapes and types of a Flax model's parameters, as the submission API gives them."""

import re
from collections.abc import Mapping
from typing import Any

import jax

from algoperf.spec import (
    ParameterShapeTree,
    ParameterType,
    ParameterTypeTree,
    ShapeTuple,
    TypeExceptions,
)

ATTENTION_KERNELS = {
    "query": ParameterType.ATTENTION_Q,
    "key": ParameterType.ATTENTION_K,
    "value": ParameterType.ATTENTION_V,
    "out": ParameterType.ATTENTION_OUT,
    "attn_out_proj": ParameterType.ATTENTION_OUT,
}


def shapes(params: Mapping[str, Any]) -> ParameterShapeTree:
    tree: ParameterShapeTree = jax.tree.map(lambda array: ShapeTuple(array.shape), params)
    return tree


def types(params: Mapping[str, Any], exceptions: TypeExceptions | None = None) -> ParameterTypeTree:
    """The keys of this tree are in lower case, as in the official API."""

    def walk(node: Any, path: tuple[str, ...]) -> Any:
        if isinstance(node, Mapping):
            return {key.lower(): walk(child, (*path, key.lower())) for key, child in node.items()}
        for pattern, kind in (exceptions or {}).items():
            if re.fullmatch(pattern, "/".join(path)):
                return kind
        return _type(path[:-1], path[-1])

    tree: ParameterTypeTree = walk(params, ())
    return tree


def types_like(params: Mapping[str, Any], lower_case: ParameterTypeTree) -> ParameterTypeTree:
    """Returns the types under the parameters' own keys, so that `jax.tree.map` takes both."""
    return {
        name: types_like(child, lower_case[name.lower()])
        if isinstance(child, Mapping)
        else lower_case[name.lower()]
        for name, child in params.items()
    }


def _type(path: tuple[str, ...], name: str) -> ParameterType:
    layer, is_bias = path[-1] if path else "", name == "bias"
    if "batchnorm" in layer:
        return ParameterType.BATCH_NORM_BIAS if is_bias else ParameterType.BATCH_NORM_SCALE
    if "layernorm" in layer or "rmsnorm" in layer or layer.endswith("_ln"):
        return ParameterType.LAYER_NORM_BIAS if is_bias else ParameterType.LAYER_NORM_SCALE
    if name.startswith("embedding") or (layer.endswith("_embedding") and not is_bias):
        return ParameterType.EMBEDDING
    if layer in ATTENTION_KERNELS and any(re.search("attention|attn", part) for part in path):
        return ParameterType.ATTENTION_BIAS if is_bias else ATTENTION_KERNELS[layer]
    if "conv" in layer and not is_bias:
        return ParameterType.CONV_WEIGHT
    return ParameterType.BIAS if is_bias else ParameterType.WEIGHT
