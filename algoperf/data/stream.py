"""The input queue: batches made a little ahead of the step that needs them."""

import collections
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from algoperf import spec

# Prefetching goes on while the clock is paused, so it must stay too small to be worth anything.
PREFETCH = 2
THREAD_NAME = "algoperf-stream"


class Stream(Iterator[spec.Batch]):
    """Yields `make_batch(position)` for positions `batch_size` apart, without end."""

    def __init__(self, make_batch: Callable[[int], spec.Batch], batch_size: int) -> None:
        self.position = 0  # Counts the rows handed out, not the ones prefetched.
        self._make_batch, self._batch_size = make_batch, batch_size
        self._pool = ThreadPoolExecutor(1, THREAD_NAME)
        self._ahead: collections.deque[Future[spec.Batch]] = collections.deque()

    def __next__(self) -> spec.Batch:
        while len(self._ahead) <= PREFETCH:
            start = self.position + len(self._ahead) * self._batch_size
            self._ahead.append(self._pool.submit(self._make_batch, start))
        self.position += self._batch_size
        return self._ahead.popleft().result()

    def seek(self, position: int) -> None:
        self._ahead.clear()
        self.position = position

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
