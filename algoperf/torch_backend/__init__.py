"""PyTorch: the same file names as in `jax_backend`."""
