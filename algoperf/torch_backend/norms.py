"""The PyTorch side of `algoperf.run.norms`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import spec
from algoperf.baseline import StepOptions
from algoperf.torch_backend.objective import Objective
from algoperf.workload.workload import Workload


class Norms:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._start = workload, list[torch.Tensor]()

    def before(self, model: torch.nn.Module, model_state: None, batch: spec.Batch) -> Any:
        """Returns the gradient's norms, and leaves the submission's gradients as they were."""
        params, backend = list(model.parameters()), self._workload.backend
        theirs, was_training = [tensor.grad for tensor in params], model.training
        options = StepOptions(dropout_rate=0.0)
        objective = Objective(self._workload, options, model, batch, backend.key(0))
        # Not compiled, or the submission would find that work done.
        backend.for_evaluation(lambda: objective(update_batch_norm=False))()
        norms = self._norms(tensor.grad for tensor in params)
        for tensor, grad in zip(params, theirs, strict=True):
            tensor.grad = grad
        model.train(was_training)
        self._start = [tensor.detach().clone() for tensor in params]
        return norms

    @torch.no_grad()
    def after(self, model: torch.nn.Module) -> Any:
        """Returns the norms of the update since `before`, and of the parameters."""
        pairs, self._start = zip(self._start, model.parameters(), strict=True), []
        return self._norms(new - old for old, new in pairs), self._norms(model.parameters())

    def _norms(self, tensors: Iterable[torch.Tensor | None]) -> dict[str, torch.Tensor]:
        named = zip(self._workload.param_shapes, tensors, strict=True)
        return {name: torch.linalg.vector_norm(x) for name, x in named if x is not None}
