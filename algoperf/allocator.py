"""Keeps freed memory for the next step, as a GPU's allocator does.

The C library gives each large block back to the system at once. A train step on a CPU then spends
up to a fifth of its time faulting the same pages in again.
"""

import atexit
import contextlib
import ctypes
import gc
import mmap
import platform
from collections.abc import Iterator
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


def ask_for_huge_pages(address: int, size: int) -> None:
    """For a large block that has not been written yet. Only Linux has them."""
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        start = address - address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), advice)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, which make a million objects and no garbage. Looking for it takes a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


atexit.register(gc.freeze)  # Nor need Python go through them all on its way out.
