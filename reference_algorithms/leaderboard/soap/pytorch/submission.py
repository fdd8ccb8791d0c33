"""SOAP in PyTorch. The formula is in `../hyperparameters.py`."""

from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.torch_backend import roles, step
from algoperf.torch_backend.sharing import Shares
from reference_algorithms.common.matrices import Matrices
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors, adam_denominator
from reference_algorithms.common.pytorch.linalg import eigh
from reference_algorithms.leaderboard.soap.hyperparameters import Hyperparameters, rotate
from reference_algorithms.paper_baselines.adamw.pytorch.submission import adamw

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def _init_stack(like: torch.Tensor, sides: tuple[bool, bool]) -> dict[str, Any]:
    """The state of this rank's matrices of one kind. The lists have an entry, or None, by side."""
    pairs = list(zip(like.shape[1:], sides, strict=True))

    def squares() -> list[torch.Tensor | None]:
        return [like.new_zeros(len(like), n, n) if is_rotated else None for n, is_rotated in pairs]

    m, v = like.new_zeros(like.shape), like.new_zeros(like.shape)
    return {"m": m, "v": v, "grams": squares(), "bases": squares()}


def _direction(g: torch.Tensor, state: dict[str, Any], t: int, h: Hyperparameters) -> Any:
    bases, m = state["bases"], state["m"].lerp_(g, h.one_minus_beta1)
    (d,) = adam_denominator([state["v"]], [rotate(g, bases)], h.beta2, t, h.epsilon)
    n = rotate(m, bases) / d.mul_(1 - (1 - h.one_minus_beta1) ** t)
    return rotate(n, bases, back=True)


def _update_bases(g: torch.Tensor, state: dict[str, Any], t: int, h: Hyperparameters) -> None:
    for x, gram, basis in zip((g, g.mT), state["grams"], state["bases"], strict=True):
        if gram is not None:
            gram.baddbmm_(x, x.mT, beta=h.beta2, alpha=1 - h.beta2)
            if t == 0:
                basis.copy_(eigh(gram)[1].flip(-1))
            elif t % h.precondition_frequency == 0:
                basis.copy_(torch.linalg.qr(gram @ basis).Q)


class Soap(ListOptimizer):
    def __init__(self, parameters: dict[torch.Tensor, Parameter], h: Hyperparameters) -> None:
        params = list(parameters)
        super().__init__(params, h.learning_rate)
        self.h, self.matrices = h, Matrices(list(parameters.values()), torch.stack, h.sides)
        self.shares = Shares(self.matrices.shapes)
        self.shares.guard(self)
        own = self.shares.own(self.matrices.stack([tensor.detach() for tensor in params]))
        # A stack holds many tensors, so all state is filed under the first of them.
        self.state[params[0]]["stacks"] = list(map(_init_stack, own, self.matrices.kinds))

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, own = self.h, self.shares.own(self.matrices.stack(grads))
        pairs = list(zip(own, self.state[params[0]]["stacks"], strict=True))
        if t > 1:
            directions = self.shares.gather([_direction(*pair, t - 1, h) for pair in pairs])
            torch._foreach_mul_(params, 1 - rate * h.weight_decay)
            torch._foreach_add_(params, self.matrices.unstack(directions), alpha=-rate)
        for pair in pairs:
            _update_bases(*pair, t - 1, h)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    parameters = roles.describe(workload, model)
    matrices = {tensor: each for tensor, each in parameters.items() if each.is_matrix}
    others = [tensor for tensor in parameters if tensor not in matrices]
    optimizers = [Soap(matrices, h), *([adamw(others, h)] if others else [])]
    return step.init(optimizers, h.schedule(workload.step_hint), h)
