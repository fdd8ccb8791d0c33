"""Stacks the parameters' matrix views by shape, so that Muon and SOAP work on a few batches."""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from algoperf.baseline.roles import Parameter


class Matrices:
    """Matrices share a stack if they agree in shape and in `kind`. `stack` is the framework's."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        stack: Callable[[list[Any]], Any],
        kind: Callable[[Parameter], Hashable] = lambda _: None,
    ) -> None:
        groups = collections.defaultdict(list)
        for index, parameter in enumerate(parameters):
            groups[parameter.matrix_shape, kind(parameter)].append(index)
        self._parameters, self._stack, self._groups = parameters, stack, list(groups.values())
        self.shapes = [(len(group), *shape) for (shape, _), group in groups.items()]
        self.kinds: list[Any] = [kind for _, kind in groups]

    def stack(self, tensors: Sequence[Any]) -> list[Any]:
        """Returns an array for each entry of `shapes`."""
        pairs = zip(self._parameters, tensors, strict=True)
        matrices = [parameter.to_matrix(tensor) for parameter, tensor in pairs]
        return [self._stack([matrices[index] for index in group]) for group in self._groups]

    def unstack(self, stacks: Sequence[Any]) -> list[Any]:
        matrices: dict[int, Any] = {}
        for group, stack in zip(self._groups, stacks, strict=True):
            matrices.update((index, stack[row]) for row, index in enumerate(group))
        return [each.from_matrix(matrices[index]) for index, each in enumerate(self._parameters)]
