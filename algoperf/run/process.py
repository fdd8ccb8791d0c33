"""Fresh processes, and the signals that ask a run to stop."""

import contextlib
import multiprocessing
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from algoperf.errors import InputError


@contextlib.contextmanager
def on_stop_signal(react: Callable[[], None]) -> Iterator[None]:
    """Calls `react` on SIGTERM or Ctrl-C. A second Ctrl-C raises KeyboardInterrupt as usual."""

    def handle(number: int, frame: Any) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        react()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    """Returns `function(*args)` from a new interpreter. Raises ChildProcessError if that dies."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_call, args=(sender, function, args))
    stopped = threading.Event()

    def stop() -> None:
        stopped.set()
        child.terminate()

    child.start()
    sender.close()
    with on_stop_signal(stop):
        try:
            outcome = receiver.recv()
        except EOFError:
            child.join()
            if stopped.is_set():
                raise KeyboardInterrupt from None
            raise ChildProcessError(f"its process ended with code {child.exitcode}") from None
        child.join()
    if isinstance(outcome, InputError):
        raise outcome
    if stopped.is_set() and getattr(outcome, "status", None) != "interrupted":
        raise KeyboardInterrupt  # The signal came too late for the child, and must not be lost.
    return outcome


def _call(sender: Connection, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    try:
        sender.send(function(*args))
    except InputError as error:
        sender.send(error)
