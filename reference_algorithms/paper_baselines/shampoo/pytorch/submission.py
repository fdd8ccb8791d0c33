"""Distributed Shampoo in PyTorch. The formulas are in `../hyperparameters.py`."""

import math
import operator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.torch_backend import roles, step
from algoperf.torch_backend.sharing import Shares
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors
from reference_algorithms.common.pytorch.linalg import eigh
from reference_algorithms.paper_baselines.shampoo.blocks import Kind, Layout
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


# On a CPU, a stack is worked through in pieces that stay in the cache, and a Gram matrix in bands
# that leave out most of its upper triangle.
PIECE_ELEMENTS = 1 << 17
BAND_ROWS = 96


def _root(gram: torch.Tensor, epsilon: float, exponent: float) -> torch.Tensor:
    values, vectors = eigh(gram)
    values = values - values.amin(-1, keepdim=True).clamp(max=0) + epsilon
    return (vectors * values[:, None, :] ** exponent) @ vectors.mT


def _update_gram(gram: torch.Tensor, rows: torch.Tensor, beta2: float) -> None:
    """Only the lower triangle is kept right, since `eigh` reads no more."""
    length = gram.shape[1]
    band = BAND_ROWS if gram.is_cpu and length >= 2 * BAND_ROWS else length
    for start in range(0, length, band):
        end = start + band
        part = gram[:, start:end, :end]
        part.baddbmm_(rows[:, start:end], rows[:, :end].mT, beta=beta2, alpha=1 - beta2)


def _precondition(x: torch.Tensor, roots: list[torch.Tensor]) -> torch.Tensor:
    if len(roots) == 2:
        return roots[0] @ x @ roots[1]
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


def _update_stack(g: torch.Tensor, state: dict[str, Any], t: int, h: Hyperparameters) -> None:
    """Replaces the gradients by the directions."""
    size = max(1, PIECE_ELEMENTS // math.prod(g.shape[1:]))
    if not g.is_cpu or len(g) <= size:
        return _update_blocks(g, state, t, h)
    for start in range(0, len(g), size):
        piece = operator.itemgetter(slice(start, start + size))
        _update_blocks(piece(g), pytree.tree_map_only(torch.Tensor, piece, state), t, h)


def _update_blocks(g: torch.Tensor, state: dict[str, Any], t: int, h: Hyperparameters) -> None:
    beta1, beta2 = 1 - h.one_minus_beta1, 1 - h.one_minus_beta2
    m, v, grams = state["m"].lerp_(g, 1 - beta1), state["v"], state["grams"]
    for axis, gram in enumerate(grams, 1):
        rows = g.movedim(axis, 1)
        _update_gram(gram, rows.flatten(2) if g.ndim > 2 else rows[..., None], beta2)
    if v is not None:
        v.mul_(beta2).addcmul_(g, g, value=1 - beta2)
    filtered = graft = g.lerp_(m, beta1 if h.use_nadam else 1).div_(1 - beta1**t)
    if v is not None:
        d = v.div(1 - beta2**t).sqrt_().add_(h.grafting_epsilon)
        graft = torch.div(filtered, d, out=d)
    if not grams or not h.is_preconditioning(t):
        g.copy_(graft)
        return

    if h.roots_are_due(t):
        for gram, root in zip(grams, state["roots"], strict=True):
            root.copy_(_root(gram / (1 - beta2**t), h.epsilon, h.exponent(len(grams))))
    p = _precondition(filtered, state["roots"])
    torch.mul(p, _norms(graft) / (_norms(p) + 1e-16), out=g)


class Shampoo(ListOptimizer):
    """Each rank keeps and works on its share of the preconditioned blocks."""

    def __init__(
        self, parameters: dict[torch.Tensor, Parameter], h: Hyperparameters, step_hint: int
    ) -> None:
        params = list(parameters)
        super().__init__(params, h.learning_rate)
        self.h = h = h.fitted(step_hint)
        self.layout = Layout(list(parameters.values()), h, torch.cat, torch.permute)
        blocks = self.layout.blocks
        self.shared = [kind for kind in blocks if kind.preconditioned]
        self.shares = Shares([(blocks[kind], *kind.shape) for kind in self.shared])
        self.shares.guard(self)
        own = blocks | dict(zip(self.shared, self.shares.own_blocks, strict=True))
        # A stack holds blocks of many tensors, so all state is filed under the first of them.
        self.state[params[0]] = {
            "stacks": [_init_stack(*each, h, params[0]) for each in own.items()],
            "momentum": [torch.zeros_like(tensor) for tensor in params if h.use_momentum],
        }

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, state = self.h, self.state[params[0]]
        stacks = dict(zip(self.layout.blocks, self.layout.stack(grads), strict=True))
        own = self.shares.own([stacks[kind] for kind in self.shared])
        stacks.update(zip(self.shared, own, strict=True))
        for g, stack in zip(stacks.values(), state["stacks"], strict=True):
            if len(g):
                _update_stack(g, stack, t, h)
        stacks.update(zip(self.shared, self.shares.gather(own), strict=True))
        updates = self.layout.unstack(list(stacks.values()))
        torch._foreach_add_(updates, params, alpha=h.weight_decay)
        if h.use_momentum:
            torch._foreach_lerp_(state["momentum"], updates, h.one_minus_momentum)
            torch._foreach_lerp_(updates, state["momentum"], 1 - h.one_minus_momentum)
        torch._foreach_add_(params, updates, alpha=-rate)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    optimizer = Shampoo(roles.describe(workload, model), h, workload.step_hint)
    return step.init(optimizer, h.schedule(workload.step_hint), h)
