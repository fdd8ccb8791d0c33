"""The clock that a submission is scored by."""

import contextlib
import time
from collections.abc import Callable, Iterator


class Clock:
    """Counts the seconds for which it runs, and how many of them went into compiling.

    Devices work behind the host's back, so it waits for them whenever it starts or stops. Work
    is then charged to whoever queued it.
    """

    def __init__(
        self,
        wait_for_devices: Callable[[], None],
        compile_seconds: Callable[[], float | None] = lambda: None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.now = now
        self.charged = 0.0  # Up to the last stop.
        self.compiling: float | None = 0.0
        self._wait, self._compile_seconds = wait_for_devices, compile_seconds
        self._started: float | None = None
        self._compiled_before: float | None = None

    @property
    def seconds(self) -> float:
        return self.charged + (0 if self._started is None else self.now() - self._started)

    def start(self) -> None:
        self._wait()
        self._compiled_before = self._compile_seconds()
        self._started = self.now()

    def stop(self) -> None:
        if self._started is None:
            return
        try:
            self._wait()
        finally:
            self.charged, self._started = self.seconds, None
        compiled = self._compile_seconds()
        if compiled is None or self._compiled_before is None or self.compiling is None:
            self.compiling = None
        else:
            self.compiling += compiled - self._compiled_before

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """After an error the clock stays stopped."""
        self.stop()
        yield
        self.start()
