"""What each parameter does in its model, and how to see it as a matrix.

The official `ParameterType` is kept as it is for published submissions, mistakes included: it calls
some embeddings, norms and attention kernels plain weights. Each backend's `roles.describe` gives
these descriptions instead, which mean the same in both frameworks.
"""

import dataclasses
import enum
import math
from collections.abc import Sequence

from algoperf import spec

Shape = tuple[int, ...]


class Role(enum.StrEnum):
    EMBEDDING = "embedding"  # Also one that is tied to the output, and learned tokens.
    HIDDEN = "hidden"  # The matrices and kernels between the embeddings and the head.
    HEAD = "head"  # The output layer's matrix.
    NORM = "norm"  # The scales and offsets of normalisation layers, and other gains.
    BIAS = "bias"


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    shape: Shape
    role: Role
    is_output: bool  # True of the head, of its bias, and of a tied embedding.
    output_axes: tuple[int, ...]  # These make the matrix's rows, and the others its columns.
    window_axes: tuple[int, ...] = ()  # A convolution's spatial axes.

    @property
    def is_matrix(self) -> bool:
        return self.role not in (Role.NORM, Role.BIAS)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """(outputs, inputs). Norms and biases are one column."""
        rows = math.prod(self.shape[axis] for axis in self.output_axes)
        return rows, math.prod(self.shape) // rows

    def to_matrix(self, tensor: spec.Tensor) -> spec.Tensor:
        """Takes the parameter, or anything of its shape, in either framework."""
        return _permute(tensor, self._axes).reshape(self.matrix_shape)

    def from_matrix(self, matrix: spec.Tensor) -> spec.Tensor:
        tensor = matrix.reshape([self.shape[axis] for axis in self._axes])
        return _permute(tensor, [self._axes.index(axis) for axis in range(len(self.shape))])

    @property
    def _axes(self) -> list[int]:
        inputs = (axis for axis in range(len(self.shape)) if axis not in self.output_axes)
        return [*self.output_axes, *inputs]


def _permute(tensor: spec.Tensor, axes: Sequence[int]) -> spec.Tensor:
    return tensor.permute(axes) if hasattr(tensor, "permute") else tensor.transpose(axes)


def role_of(name: str, layer: dict[str, Shape], *, is_embedding: bool, is_output: bool) -> Role:
    """`layer` has the shapes of the parameter `name` and of the others that its layer owns."""
    if name.startswith("bias"):
        has_matrix = any(len(shape) > 1 for other, shape in layer.items() if other != name)
        return Role.BIAS if has_matrix else Role.NORM
    if len(layer[name]) < 2:
        return Role.NORM
    if is_embedding or layer[name][:-1] == (1, 1):  # The latter is one learned token.
        return Role.EMBEDDING
    return Role.HEAD if is_output else Role.HIDDEN
