"""SGD with Nesterov momentum (Nesterov 1983; in the form of Sutskever et al. 2013).

    u = g + decay * theta, b = b1 b + u
    theta -= rate * (u + b1 b)

The schedule, the names and the default point are those of `momentum`.
"""

from reference_algorithms.paper_baselines.momentum.hyperparameters import Hyperparameters

__all__ = ["Hyperparameters"]
