"""The input queue: batches made a little ahead of the step that needs them."""

import collections
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from algoperf import spec

# Prefetching goes on while the clock is paused, so it must stay too small to be worth anything.
PREFETCH = 2
THREAD_NAME = "algoperf-stream"


class Stream(Iterator[spec.Batch]):
    """Yields `make_batch(position)` for positions `batch_size` apart, up to `end`.

    `finish` is applied to each in the reader's thread, for work that must keep its turn.
    """

    def __init__(
        self,
        make_batch: Callable[[int], spec.Batch],
        batch_size: int,
        end: float = math.inf,
        finish: Callable[[spec.Batch], spec.Batch] = lambda batch: batch,
    ) -> None:
        self.position = 0  # Counts the rows handed out, not the ones prefetched.
        self._make_batch, self._batch_size, self._end = make_batch, batch_size, end
        self._finish = finish
        self._pool = ThreadPoolExecutor(1, THREAD_NAME)
        self._ahead: collections.deque[Future[spec.Batch]] = collections.deque()

    def __next__(self) -> spec.Batch:
        for place in range(len(self._ahead), 1 + PREFETCH):
            if (start := self.position + place * self._batch_size) < self._end:
                self._ahead.append(self._pool.submit(self._make_batch, start))
        if not self._ahead:
            raise StopIteration
        self.position += self._batch_size
        return self._finish(self._ahead.popleft().result())

    def peek(self) -> spec.Batch:
        """Makes the next batch once more, without handing it out or prefetching."""
        return self._finish(self._pool.submit(self._make_batch, self.position).result())

    def seek(self, position: int) -> None:
        self._ahead.clear()
        self.position = position

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
