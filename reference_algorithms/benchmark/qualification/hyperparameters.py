"""The qualification baseline of both rulesets (Kasimbeg et al. 2025, arXiv 2502.15015).

It is `nadamw`, whose formula is beside its own hyperparameters. External tuning takes the five
points of the search space. Self-tuning takes the fifth, which is the default.
"""

from reference_algorithms.paper_baselines.nadamw.hyperparameters import Hyperparameters

__all__ = ["Hyperparameters"]
