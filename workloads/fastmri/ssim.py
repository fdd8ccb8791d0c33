"""Structural similarity (Wang et al. 2004), in what JAX, PyTorch and NumPy arrays share."""

from algoperf import spec

WINDOW = 7
C1, C2 = 0.01**2, 0.03**2


def _window_means(x: spec.Tensor) -> spec.Tensor:
    """As sums of shifted copies: a convolution might run in TF32, and variances need float32."""
    rows, columns = x.shape[1] - WINDOW + 1, x.shape[2] - WINDOW + 1
    x = sum(x[:, i : i + rows] for i in range(WINDOW))
    return sum(x[:, :, i : i + columns] for i in range(WINDOW)) / WINDOW**2


def ssim(outputs: spec.Tensor, batch: spec.Batch) -> spec.Tensor:
    """Returns each slice's SSIM, on the scale that it had before it was normalised."""
    data_range = batch["volume_max"] + (batch["volume_max"] == 0)
    mean, std = ((batch[name] / data_range)[:, None, None] for name in ("mean", "std"))
    # Variances do not depend on the mean, and are more exact without it.
    x, y = outputs * std, batch["targets"] * std
    mx, my, unbiased = _window_means(x), _window_means(y), WINDOW**2 / (WINDOW**2 - 1)
    variances = unbiased * (_window_means(x * x + y * y) - mx * mx - my * my)
    covariance = unbiased * (_window_means(x * y) - mx * my)
    mx, my = mx + mean, my + mean
    luminance = (2 * mx * my + C1) / (mx * mx + my * my + C1)
    structure = (2 * covariance + C2) / (variances + C2)
    return (luminance * structure).mean((1, 2)).clip(-1, 1)
