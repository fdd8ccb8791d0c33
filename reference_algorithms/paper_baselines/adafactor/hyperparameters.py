"""Adafactor with momentum (Shazeer and Stern 2018, arXiv 1804.04235).

    b = b2 (1 - b2^(t-1)) / (1 - b2^t), s = g^2 + eps
    R, C = EMA_b of the means of s along the last and the second-last axis
    V = outer(R / mean(R), C), or EMA_b(s) for vectors and scalars
    x = g / sqrt(V), divided by max(1, RMS(x))
    m = EMA_b1(rate * x)
    theta -= m + rate * decay * theta

The axes, the decay b and the place of the rate differ from optax's and PyTorch's Adafactor.
"""

import dataclasses
from typing import Any

from reference_algorithms.paper_baselines.defaults import PaperOptions, middle


@dataclasses.dataclass(frozen=True)
class Hyperparameters(PaperOptions):
    one_minus_beta1: float = middle(0.01, 0.45)
    beta2: float = 0.99
    epsilon: float = 1e-30
    weight_decay: float = middle(0.001, 1)

    def share(self, t: Any) -> Any:
        """Returns 1 - b, the weight of the newest square."""
        return (1 - self.beta2) / (1 - self.beta2**t)


def mean_squares(s: Any) -> list[Any]:
    """Returns what is averaged of s: R and C, or s itself. It takes either framework's arrays."""
    return [s.mean(-1), s.mean(-2)] if s.ndim > 1 else [s]


def precondition(g: Any, averages: list[Any]) -> Any:
    """Returns x. The factors are applied in turn, since V itself could underflow."""
    if g.ndim > 1:
        rows, columns = averages
        x = g * columns[..., None, :] ** -0.5
        x *= (rows**-0.5 * rows.mean(-1)[..., None] ** 0.5)[..., None]
    else:
        x = g * averages[0] ** -0.5
    return x / (x * x).mean().clip(min=1) ** 0.5
