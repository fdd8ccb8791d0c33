"""Decompositions of stacks of matrices."""

import math

import torch


def eigh(matrices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the eigenvalues and eigenvectors. What fails in float32 is done again in float64."""
    if not matrices.isfinite().all():  # The run has diverged; let the harness say so.
        return torch.full_like(matrices[..., 0], math.nan), torch.full_like(matrices, math.nan)
    try:
        values, vectors = torch.linalg.eigh(matrices)
        if values.isfinite().all() and vectors.isfinite().all():
            return values, vectors
    except torch.linalg.LinAlgError:
        pass
    values, vectors = torch.linalg.eigh(matrices.double())
    return values.to(matrices.dtype), vectors.to(matrices.dtype)
