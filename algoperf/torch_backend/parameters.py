"""The shapes and types of a module's parameters, as the submission API gives them."""

from torch import nn

from algoperf.spec import ParameterShapeTree, ParameterType, ParameterTypeTree, ShapeTuple

ATTENTION_WEIGHTS = {
    "query": ParameterType.ATTENTION_Q,
    "key": ParameterType.ATTENTION_K,
    "value": ParameterType.ATTENTION_V,
    "out": ParameterType.ATTENTION_OUT,
    "in_proj": ParameterType.ATTENTION_QKV,
    "q_proj": ParameterType.ATTENTION_Q,
    "kv_proj": ParameterType.ATTENTION_KV,
    "out_proj": ParameterType.ATTENTION_OUT,
}


def shapes(model: nn.Module) -> ParameterShapeTree:
    return {name: ShapeTuple(tuple(tensor.shape)) for name, tensor in model.named_parameters()}


def types(model: nn.Module) -> ParameterTypeTree:
    return {name: _type(model, name) for name, _ in model.named_parameters()}


def _type(model: nn.Module, name: str) -> ParameterType:
    path, _, leaf = name.rpartition(".")
    layer, layer_name, is_bias = model.get_submodule(path), path.rpartition(".")[2], leaf == "bias"
    if isinstance(layer, nn.BatchNorm2d):
        return ParameterType.BATCH_NORM_BIAS if is_bias else ParameterType.BATCH_NORM_SCALE
    if isinstance(layer, nn.LayerNorm):
        return ParameterType.LAYER_NORM_BIAS if is_bias else ParameterType.LAYER_NORM_SCALE
    if isinstance(layer, nn.Embedding):
        return ParameterType.EMBEDDING
    # These two go by name, as the official types do. Published submissions were tuned on those.
    if "attn" in path or "attention" in path:
        return ParameterType.ATTENTION_BIAS if is_bias else ATTENTION_WEIGHTS[layer_name]
    if "conv" in path and not is_bias:
        return ParameterType.CONV_WEIGHT
    return ParameterType.BIAS if is_bias else ParameterType.WEIGHT
