"""Keeps freed memory for the next step, as a GPU's allocator does.

The C library gives each large block back to the system at once. A train step on a CPU then spends
up to a fifth of its time faulting the same pages in again.
"""

import ctypes
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
# Larger blocks go back as usual: the holes that they would leave raise the peak by gigabytes.
LARGEST_KEPT, MOST_SPARE = 2**31 - 2**20, 2**31 - 1


def keep_freed_memory() -> None:
    """Call it before a framework starts its threads, whose own heaps would not obey."""
    # With a GPU there is nothing to gain, and the many loader threads need heaps of their own.
    if platform.libc_ver()[0] == "glibc" and not Path("/dev/nvidiactl").exists():
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT):  # Older versions refuse so large a value.
            mallopt(M_TRIM_THRESHOLD, MOST_SPARE)
            mallopt(M_ARENA_MAX, 1)
