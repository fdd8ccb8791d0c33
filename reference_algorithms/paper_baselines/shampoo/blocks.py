"""Cuts tensors into Shampoo's blocks, and stacks the blocks of equal shape.

A model has hundreds of blocks but only a few shapes, so each step of the algorithm is a few
batched operations. The code uses only what JAX and PyTorch arrays have in common.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from algoperf.baseline.roles import Parameter, Shape
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters


def merge_axes(shape: Shape, limit: int) -> Shape:
    """Drops axes of length 1, and merges neighbours while their product is within the limit."""
    merged: list[int] = []
    for length in (length for length in shape if length != 1):
        if merged and merged[-1] * length <= limit:
            merged[-1] *= length
        else:
            merged.append(length)
    return tuple(merged) or (1,)


class Run(NamedTuple):
    """Along one axis: `blocks` blocks of one length, from `start` on."""

    start: int
    blocks: int
    length: int


def _runs(length: int, limit: int) -> list[Run]:
    whole, rest = divmod(length, limit)
    return [run for run in (Run(0, whole, limit), Run(length - rest, 1, rest)) if all(run[1:])]


class Kind(NamedTuple):
    """What the blocks in one stack have in common."""

    shape: Shape
    preconditioned: bool


@dataclasses.dataclass(frozen=True)
class Region:
    """A grid of equal blocks within one tensor, and its place in a stack."""

    runs: tuple[Run, ...]
    kind: Kind
    rows: slice

    @property
    def index(self) -> tuple[slice, ...]:
        return tuple(slice(run.start, run.start + run.blocks * run.length) for run in self.runs)


class Layout:
    """`concatenate(arrays, axis)` and `permute(array, axes)` are the framework's."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        h: Hyperparameters,
        concatenate: Callable[..., Any],
        permute: Callable[..., Any],
    ) -> None:
        assert h.max_merged_dim is not None, "call `fitted` first"
        self._concatenate, self._permute = concatenate, permute
        self._shapes = [parameter.shape for parameter in parameters]
        self._merged = [merge_axes(shape, h.max_merged_dim) for shape in self._shapes]
        self._regions: list[list[Region]] = []
        self.blocks: dict[Kind, int] = {}  # The height of each stack.
        for parameter, merged in zip(parameters, self._merged, strict=True):
            preconditioned = h.preconditions(parameter)
            limit = h.max_preconditioner_dim if preconditioned else max(merged)
            grids = itertools.product(*(_runs(length, limit) for length in merged))
            self._regions.append([self._add(runs, preconditioned) for runs in grids])

    def _add(self, runs: tuple[Run, ...], preconditioned: bool) -> Region:
        kind = Kind(tuple(run.length for run in runs), preconditioned)
        start = self.blocks.get(kind, 0)
        self.blocks[kind] = start + math.prod(run.blocks for run in runs)
        return Region(runs, kind, slice(start, self.blocks[kind]))

    def stack(self, tensors: Sequence[Any]) -> list[Any]:
        """Returns a [blocks, *shape] array for each entry of `blocks`."""
        parts: dict[Kind, list[Any]] = {kind: [] for kind in self.blocks}
        for tensor, merged, regions in zip(tensors, self._merged, self._regions, strict=True):
            for region in regions:
                parts[region.kind].append(self._cut(tensor.reshape(merged), region))
        return [self._concatenate(part, 0) for part in parts.values()]

    def unstack(self, stacks: Sequence[Any]) -> list[Any]:
        """Undoes `stack`."""
        by_kind, tensors = dict(zip(self.blocks, stacks, strict=True)), []
        for shape, regions in zip(self._shapes, self._regions, strict=True):
            pieces = [(region, self._join(by_kind[region.kind], region)) for region in regions]
            tensors.append(self._assemble(pieces, 0).reshape(shape))
        return tensors

    def _cut(self, tensor: Any, region: Region) -> Any:
        if tensor.shape == region.kind.shape:
            return tensor[None]
        rank = len(region.runs)
        grid = tensor[region.index].reshape([n for run in region.runs for n in run[1:]])
        blocks_first = (*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
        return self._permute(grid, blocks_first).reshape(-1, *region.kind.shape)

    def _join(self, stack: Any, region: Region) -> Any:
        if region.rows.stop - region.rows.start == 1:
            return stack[region.rows.start]
        rank = len(region.runs)
        grid = stack[region.rows].reshape(*(run.blocks for run in region.runs), *region.kind.shape)
        paired = tuple(axis + offset for axis in range(rank) for offset in (0, rank))
        return self._permute(grid, paired).reshape([run.blocks * run.length for run in region.runs])

    def _assemble(self, pieces: list[tuple[Region, Any]], axis: int) -> Any:
        if len(pieces) == 1:
            return pieces[0][1]
        groups = itertools.groupby(pieces, lambda piece: piece[0].runs[axis])
        parts = [self._assemble(list(group), axis + 1) for _, group in groups]
        return parts[0] if len(parts) == 1 else self._concatenate(parts, axis)
