"""The clock that a submission is scored by."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any


class Clock:
    """Counts the seconds for which it runs, and how many of them went into compiling.

    Devices work behind the host's back, so it waits for them whenever it starts or stops. Work
    is then charged to whoever queued it. Ranks start together, and all are charged for the slowest.
    """

    def __init__(
        self,
        wait_for_devices: Callable[[], None],
        compile_seconds: Callable[[], float | None] = lambda: None,
        now: Callable[[], float] = time.monotonic,
        gather: Callable[[Any], list[Any]] = lambda value: [value],
    ) -> None:
        self.now = now
        self.charged = 0.0  # Up to the last stop.
        self.compiling: float | None = 0.0
        self._wait, self._compile_seconds, self._gather = wait_for_devices, compile_seconds, gather
        self._started: float | None = None
        self._compiled_before: float | None = None
        self._prepaid = 0.0

    def resume(self, charged: float, compiling: float | None) -> None:
        """A new process compiles again. That is free, up to what has been charged for it."""
        self.charged, self.compiling, self._prepaid = charged, compiling, compiling or 0.0

    @property
    def seconds(self) -> float:
        if self._started is None:
            return self.charged
        elapsed = self.now() - self._started
        free = self._prepaid and min(self._prepaid, self._compiled() or 0, elapsed)
        return self.charged + elapsed - free

    def start(self) -> None:
        self._wait()
        self._gather(None)
        self._compiled_before = self._compile_seconds()
        self._started = self.now()

    def stop(self) -> None:
        if self._started is None:
            return
        try:
            self._wait()
        finally:
            own, self._started = self.now() - self._started, None
            elapsed, compiled = zip(*self._gather((own, self._compiled())), strict=True)
            self._charge(max(elapsed), None if None in compiled else max(compiled))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """After an error the clock stays stopped."""
        self.stop()
        yield
        self.start()

    def _compiled(self) -> float | None:
        """Since the clock started."""
        total, before = self._compile_seconds(), self._compiled_before
        return None if total is None or before is None else total - before

    def _charge(self, elapsed: float, compiled: float | None) -> None:
        free = min(self._prepaid, compiled or 0, elapsed)
        self._prepaid -= free
        self.charged += elapsed - free
        if compiled is None or self.compiling is None:
            self.compiling = None
        else:
            self.compiling += compiled - free
