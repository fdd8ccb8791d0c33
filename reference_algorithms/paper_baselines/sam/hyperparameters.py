"""Sharpness-aware minimisation on AdamW (Foret et al. 2020, arXiv 2010.01412).

    g' = the gradient at theta + rho * g / |g|, with the norm over all parameters
    AdamW's step at theta, with g'

Both passes see the same batch and dropout masks. Only the first updates batch norm's running
statistics, and only the second is clipped.
"""

import dataclasses

from reference_algorithms.paper_baselines.adamw import hyperparameters as adamw
from reference_algorithms.paper_baselines.defaults import middle


@dataclasses.dataclass(frozen=True)
class Hyperparameters(adamw.Hyperparameters):
    one_minus_beta1: float = middle(0.05, 0.43)
    weight_decay: float = middle(0.01, 0.2)
    rho: float = 0.02
