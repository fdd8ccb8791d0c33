"""Distributed Shampoo in PyTorch. The formulas are in `../hyperparameters.py`."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.paper_baselines.shampoo.blocks import Kind, Layout
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def _root(gram: torch.Tensor, epsilon: float, exponent: float) -> torch.Tensor:
    def power(matrix: torch.Tensor) -> torch.Tensor:
        values, vectors = torch.linalg.eigh(matrix)
        values = values - values.amin(-1, keepdim=True).clamp(max=0) + epsilon
        root: torch.Tensor = (vectors * values[:, None, :] ** exponent) @ vectors.mT
        return root

    if not gram.isfinite().all():
        return torch.full_like(gram, math.nan)  # The run has diverged; let the harness say so.
    try:
        root = power(gram)
        if root.isfinite().all():
            return root
    except torch.linalg.LinAlgError:
        pass
    return power(gram.double()).to(gram.dtype)


def _precondition(x: torch.Tensor, roots: list[torch.Tensor]) -> torch.Tensor:
    # Each product takes the first axis and puts it last, so the order is restored in the end.
    shape = x.shape
    for root in roots:
        x = x.reshape(len(x), root.shape[1], -1).mT @ root
    return x.view(shape)


def _norms(x: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(x, dim=tuple(range(1, x.ndim)), keepdim=True)
    return norms


def _init_stack(kind: Kind, blocks: int, h: Hyperparameters, like: torch.Tensor) -> dict[str, Any]:
    """The state of all blocks of one shape. The lists have an entry for each axis."""
    lengths = kind.shape if kind.preconditioned else ()
    return {
        "m": like.new_zeros(blocks, *kind.shape),
        "v": like.new_zeros(blocks, *kind.shape)
        if h.uses_adam_graft(kind.preconditioned)
        else None,
        "grams": [like.new_zeros(blocks, n, n) for n in lengths],
        "roots": [like.new_zeros(blocks, n, n) for n in lengths],
    }


def _update_stack(g: torch.Tensor, state: dict[str, Any], t: int, h: Hyperparameters) -> Any:
    beta1, beta2 = 1 - h.one_minus_beta1, 1 - h.one_minus_beta2
    m, v, grams = state["m"].lerp_(g, 1 - beta1), state["v"], state["grams"]
    filtered = graft = (m.lerp(g, 1 - beta1) if h.use_nadam else m) / (1 - beta1**t)
    if v is not None:
        v.mul_(beta2).addcmul_(g, g, value=1 - beta2)
        graft = filtered / v.div(1 - beta2**t).sqrt_().add_(h.grafting_epsilon)
    for axis, gram in enumerate(grams, 1):
        rows = g.movedim(axis, 1).reshape(len(g), g.shape[axis], -1)
        gram.baddbmm_(rows, rows.mT, beta=beta2, alpha=1 - beta2)
    if not grams or not h.is_preconditioning(t):
        return graft

    if h.roots_are_due(t):
        exponent = h.exponent(len(grams))
        state["roots"] = [_root(gram / (1 - beta2**t), h.epsilon, exponent) for gram in grams]
    p = _precondition(filtered, state["roots"])
    return p.mul_(_norms(graft) / (_norms(p) + 1e-16))


class Shampoo(torch.optim.Optimizer):
    def __init__(
        self,
        params: Sequence[torch.Tensor],
        types: Sequence[spec.ParameterType],
        h: Hyperparameters,
        step_hint: int,
    ) -> None:
        super().__init__(params, {"lr": h.learning_rate, "t": 0})
        self.h = h = h.fitted(step_hint)
        self.layout = Layout([tuple(p.shape) for p in params], types, h, torch.cat, torch.permute)
        # A stack holds blocks of many tensors, so all state is filed under the first of them.
        self.state[params[0]] = {
            "stacks": [_init_stack(*each, h, params[0]) for each in self.layout.blocks.items()],
            "momentum": [torch.zeros_like(tensor) for tensor in params if h.use_momentum],
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        h, (group,) = self.h, self.param_groups
        group["t"] += 1
        params, state = group["params"], self.state[group["params"][0]]
        pairs = zip(self.layout.stack([p.grad for p in params]), state["stacks"], strict=True)
        updates = self.layout.unstack([_update_stack(g, s, group["t"], h) for g, s in pairs])
        torch._foreach_add_(updates, params, alpha=h.weight_decay)
        if h.use_momentum:
            torch._foreach_lerp_(state["momentum"], updates, h.one_minus_momentum)
            torch._foreach_lerp_(updates, state["momentum"], 1 - h.one_minus_momentum)
        torch._foreach_add_(params, updates, alpha=-group["lr"])


def init_optimizer_state(
    workload: spec.Workload,
    model_params: torch.nn.Module,
    model_state: spec.ModelAuxiliaryState,
    hyperparameters: spec.Hyperparameters,
    rng: spec.RandomState,
) -> spec.OptimizerState:
    h, types = Hyperparameters.of(hyperparameters), list(workload.model_params_types.values())
    optimizer = Shampoo(list(model_params.parameters()), types, h, workload.step_hint)
    return step.init(optimizer, h.schedule(workload.step_hint), h)
