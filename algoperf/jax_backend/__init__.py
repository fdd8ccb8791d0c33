"""JAX: the same file names as in `torch_backend`."""
