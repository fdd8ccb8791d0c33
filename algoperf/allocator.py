"""Keeps freed memory for the next step, as a GPU's allocator does.

The C library gives each large block back to the system at once. A train step on a CPU then spends
up to a fifth of its time faulting the same pages in again.
"""

import ctypes
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
NEVER = -1


def keep_freed_memory() -> None:
    """Call it before a framework starts its threads, whose own heaps would not obey."""
    # With a GPU there is nothing to gain, and the many loader threads need heaps of their own.
    if platform.libc_ver()[0] == "glibc" and not Path("/dev/nvidiactl").exists():
        for option, value in ((M_TRIM_THRESHOLD, NEVER), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
