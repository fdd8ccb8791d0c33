"""JAX: the same file names as in `torch_backend`."""

from algoperf.allocator import keep_freed_memory

keep_freed_memory()
