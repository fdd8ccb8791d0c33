"""Muon: orthogonalised momentum (Jordan et al. 2024, kellerjordan.github.io/posts/muon).

For the matrix view of each hidden weight, and of the head:

    M = EMA_b(g), X = b M + (1 - b) g, divided by its Frobenius norm + 1e-7
    five times, with A = X X^T on the shorter side: X = 3.4445 X + (-4.775 A + 2.0315 A^2) X
    theta -= rate * (sqrt(max(1, output channels / input channels)) X + decay * theta)

Embeddings, norms and biases get AdamW at the same rate. X is in bfloat16, except on a CPU.
"""

import dataclasses
import math

from algoperf.baseline import CosineOptions
from algoperf.baseline.roles import Parameter, Role

ROUNDS = 5
A, B, C = 3.4445, -4.775, 2.0315
NORM_EPSILON = 1e-7


@dataclasses.dataclass(frozen=True)
class Hyperparameters(CosineOptions):
    """The defaults are those of the leaderboard's PyTorch entry."""

    learning_rate: float = 0.01
    muon_beta: float = 0.9
    one_minus_beta1: float = 0.1  # This and the next three are AdamW's.
    beta2: float = 0.999
    epsilon: float = 1e-8
    adamw_weight_decay: float = 0.0
    dropout_rate: float | None = 0.1
    label_smoothing: float = 0.1


def is_orthogonalised(parameter: Parameter) -> bool:
    return parameter.role in (Role.HIDDEN, Role.HEAD)


def scale(parameter: Parameter) -> float:
    outputs, inputs = parameter.matrix_shape
    window = math.prod(parameter.shape[axis] for axis in parameter.window_axes)
    if set(parameter.window_axes) & set(parameter.output_axes):
        # The entry goes by PyTorch's first two axes, which a transposed convolution has swapped.
        outputs, inputs = inputs, outputs
    return math.sqrt(max(1, outputs * window / inputs))
