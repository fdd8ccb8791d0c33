"""SOAP: Adam in Shampoo's eigenbasis (Vyas et al. 2024, arXiv 2409.11321).

For the matrix view of each weight, with orthogonal bases P and Q, and t counting its updates:

    M = EMA_b1(G), V = EMA_b2((P^T G Q)^2)
    N = P (P^T M Q / (1 - b1^t) / (sqrt(V / (1 - b2^t)) + eps)) Q^T
    theta -= rate * (N + decay * theta)
    L = EMA_b2(G G^T), R = EMA_b2(G^T G)
    every so many updates: P, Q = the orthogonal factors of L P and R Q

The first gradient moves no matrix: it starts L and R, whose eigenvectors are the first bases.
A side that is too long keeps the identity, as does an embedding's vocabulary. Norms and biases get
AdamW.
"""

import dataclasses
from typing import Any

from algoperf.baseline.roles import Parameter, Role
from algoperf.errors import InputError
from reference_algorithms.paper_baselines.adamw import hyperparameters as adamw


@dataclasses.dataclass(frozen=True)
class Hyperparameters(adamw.Hyperparameters):
    learning_rate: float = 3e-3
    one_minus_beta1: float = 0.05
    beta2: float = 0.95
    weight_decay: float = 0.01
    precondition_frequency: int = 10
    max_preconditioner_dim: int = 10_000
    label_smoothing: float = 0.0
    dropout_rate: float | None = None

    def __post_init__(self) -> None:
        frequency = self.precondition_frequency
        if not isinstance(frequency, int) or frequency < 1:
            raise InputError(
                f"precondition_frequency is {frequency!r}. Use a whole number above 0."
            )

    def sides(self, parameter: Parameter) -> tuple[bool, bool]:
        """Returns whether the output side and the input side are rotated."""
        outputs, inputs = (n <= self.max_preconditioner_dim for n in parameter.matrix_shape)
        return outputs, inputs and parameter.role != Role.EMBEDDING


def rotate(x: Any, bases: list[Any], back: bool = False) -> Any:
    """Takes stacks of either framework. A basis of None is the identity."""
    left, right = bases
    if left is not None:
        x = (left if back else left.mT) @ x
    return x if right is None else x @ (right.mT if back else right)
