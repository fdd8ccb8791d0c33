"""The shapes and types of a module's parameters, as the submission API gives them."""

import re

from torch import nn

from algoperf.spec import (
    ParameterShapeTree,
    ParameterType,
    ParameterTypeTree,
    ShapeTuple,
    TypeExceptions,
)
from algoperf.torch_backend.normalisation import BATCH_NORMS, LAYER_NORMS

ATTENTION_WEIGHTS = {
    "query": ParameterType.ATTENTION_Q,
    "key": ParameterType.ATTENTION_K,
    "value": ParameterType.ATTENTION_V,
    "out": ParameterType.ATTENTION_OUT,
    "in_proj": ParameterType.ATTENTION_QKV,
    "q_proj": ParameterType.ATTENTION_Q,
    "kv_proj": ParameterType.ATTENTION_KV,
    "out_proj": ParameterType.ATTENTION_OUT,
    "w_qkv": ParameterType.ATTENTION_QKV,
    "w_out": ParameterType.ATTENTION_OUT,
}


def shapes(model: nn.Module) -> ParameterShapeTree:
    return {name: ShapeTuple(tuple(tensor.shape)) for name, tensor in model.named_parameters()}


def types(model: nn.Module, exceptions: TypeExceptions | None = None) -> ParameterTypeTree:
    found = {name: _type(model, name) for name, _ in model.named_parameters()}
    for pattern, kind in (exceptions or {}).items():
        found |= {name: kind for name in found if re.fullmatch(pattern, name)}
    return found


def _type(model: nn.Module, name: str) -> ParameterType:
    path, _, leaf = name.rpartition(".")
    layer, layer_name = model.get_submodule(path), path.rpartition(".")[2]
    is_bias = leaf.startswith("bias")
    if isinstance(layer, BATCH_NORMS):
        return ParameterType.BATCH_NORM_BIAS if is_bias else ParameterType.BATCH_NORM_SCALE
    if isinstance(layer, LAYER_NORMS):
        return ParameterType.LAYER_NORM_BIAS if is_bias else ParameterType.LAYER_NORM_SCALE
    # The rest go by name, as the official types do. Published submissions were tuned on those.
    if isinstance(layer, nn.Embedding) or (
        re.search("^embedding_|_embedder", name) and not is_bias
    ):
        return ParameterType.EMBEDDING
    if layer_name in ATTENTION_WEIGHTS and re.search("attention|attn", path):
        return ParameterType.ATTENTION_BIAS if is_bias else ATTENTION_WEIGHTS[layer_name]
    if "conv" in path and not is_bias:
        return ParameterType.CONV_WEIGHT
    return ParameterType.BIAS if is_bias else ParameterType.WEIGHT
