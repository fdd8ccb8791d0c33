"""One pool of threads for work that releases the GIL, such as decoding and Fourier transforms."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from algoperf.data.stream import THREAD_NAME

T = TypeVar("T")
R = TypeVar("R")
# The cores that this process may use, which under Slurm are fewer than the machine's.
WORKERS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(WORKERS, THREAD_NAME)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yields the results in order, and reads only a little ahead."""
    ahead: collections.deque[Future[R]] = collections.deque()
    for item in items:
        ahead.append(_pool().submit(function, item))
        if len(ahead) > 2 * WORKERS:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def for_each_row(function: Callable[[int], None], count: int, in_threads: bool) -> None:
    """Calls `function` for the rows of a batch. Each worker takes the next that is left."""
    rows = iter(range(count))

    def work() -> None:
        for row in rows:
            function(row)

    if not in_threads:
        return work()
    for worker in [_pool().submit(work) for _ in range(min(WORKERS, count))]:
        worker.result()
