"""The mean loss of one batch, and its gradient, taken in micro-batches if need be."""

import contextlib
import dataclasses
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import _pytree as pytree

from algoperf import spec
from algoperf.baseline import StepOptions
from algoperf.torch_backend.sharing import process_count


@dataclasses.dataclass
class Objective:
    """The loss is summed over all ranks and micro-batches, and divided by their valid examples.

    It is the closure of an optimizer whose `step` needs one. Batch norm uses each micro-batch's
    own statistics.
    """

    workload: spec.Workload
    options: StepOptions
    model: torch.nn.Module
    batch: spec.Batch
    rng: spec.RandomState
    metrics: dict[str, torch.Tensor] | None = None  # If a dict, the first call fills it.

    @torch.enable_grad()
    def __call__(self, *, update_batch_norm: bool = True, clip: bool = True) -> torch.Tensor:
        """Puts the gradient at the present weights into their `grad`, and returns the loss."""
        params = list(self.model.parameters())
        for tensor in params:
            tensor.grad = None
        loss = self._backward(params, update_batch_norm)
        if self.metrics is not None and not self.metrics:
            self.metrics.update(loss=loss, grad_norm=torch.nn.utils.get_total_norm(_grads(params)))
        if clip and self.options.grad_clip is not None:
            torch.nn.utils.clip_grad_norm_(params, self.options.grad_clip)
        return loss

    @torch.no_grad()
    def update_batch_norm(self) -> None:
        """Moves the running statistics towards those of the present weights, if there are any."""
        if spec.ParameterType.BATCH_NORM_SCALE in self.workload.model_params_types.values():
            for part in self._parts():
                self._logits(part, True)

    def _backward(self, params: list[torch.nn.Parameter], update_batch_norm: bool) -> torch.Tensor:
        *earlier, last = self._parts()
        summed: Any = 0
        count: Any = 0
        for part in earlier:
            with getattr(self.model, "no_sync", contextlib.nullcontext)():
                own, valid = self._terms(part, update_batch_norm)
                own.backward()
            summed, count = summed + own.detach(), count + valid
        own, valid = self._terms(last, update_batch_norm)
        summed, count = summed + own.detach(), count + valid
        if (ranks := process_count()) > 1:
            totals = torch.stack([summed, count.to(summed)])
            dist.all_reduce(totals)
            summed, count = totals / ranks  # Means, as DDP takes the mean of the ranks' gradients.
        # Only now is the count known, and the last backward pass is the one that communicates.
        if earlier:
            torch._foreach_div_(_grads(params), count.to(summed))
        (own / count).backward()
        loss: torch.Tensor = summed / count
        return loss

    def _parts(self) -> list[spec.Batch]:
        leaves, structure = pytree.tree_flatten(self.batch)
        tensors = [leaf for leaf in leaves if leaf is not None]
        if (count := self.options.count_micro_batches(self.workload, tensors)) == 1:
            return [self.batch]
        chunks = ([None] * count if leaf is None else leaf.chunk(count) for leaf in leaves)
        return [pytree.tree_unflatten(part, structure) for part in zip(*chunks, strict=True)]

    def _logits(self, batch: spec.Batch, update_batch_norm: bool) -> Any:
        mode, rate = spec.ForwardPassMode.TRAIN, self.options.dropout_rate
        return self.workload.model_fn(
            self.model, batch, None, mode, self.rng, update_batch_norm, rate
        )[0]

    def _terms(self, batch: spec.Batch, update_batch_norm: bool) -> tuple[Any, Any]:
        # The logits are the step's largest tensor, and are let go before the backward pass.
        logits, smoothing = self._logits(batch, update_batch_norm), self.options.label_smoothing
        terms = self.workload.loss_fn(batch["targets"], logits, batch.get("weights"), smoothing)
        return terms["summed"], terms["n_valid_examples"]


def _grads(params: list[torch.nn.Parameter]) -> list[torch.Tensor]:
    return [tensor.grad for tensor in params if tensor.grad is not None]
