"""PyTorch: the same file names as in `jax_backend`."""

from algoperf.allocator import keep_freed_memory

keep_freed_memory()
