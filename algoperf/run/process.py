"""Fresh processes, and the signals that ask a run to stop."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from algoperf.errors import InputError
from algoperf.ranks.link import in_background

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_reactions: list[Callable[[int], None]] = []
_received: list[int] = []  # Since the outermost of them began.


@contextlib.contextmanager
def on_stop_signal(react: Callable[[int], None]) -> Iterator[None]:
    """Calls `react` with a stop signal's number, as do the contexts that this one is within.

    It is also told of those that they got earlier. A second Ctrl-C raises KeyboardInterrupt.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if not _reactions:
        _received.clear()
    _reactions.append(react)
    for earlier in list(_received):
        react(earlier)
    previous = {number: signal.signal(number, _handle) for number in STOP_SIGNALS}
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        # A process that holds signals back is told to stop several times over. Other threads
        # than this one would take the late ones, and die of them.
        for number in set(previous) - blocked:
            signal.signal(number, previous[number])
        _reactions.remove(react)


def _handle(number: int, frame: Any) -> None:
    if number == signal.SIGINT:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    _received.append(number)
    for react in _reactions:
        react(number)


@contextlib.contextmanager
def stop_signals() -> Iterator[list[int]]:
    """Yields a list that gains each stop signal that comes."""
    received: list[int] = []
    with on_stop_signal(lambda number: received.append(number)):
        yield received


class Child:
    """`function(*args)` in a new interpreter, which does not outlive this one.

    Stop signals wait until it has said, with `on_stop_signal`, what to do about them.
    """

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.receiver, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_call, args=(sender, function, args))
        with _holding_signals():
            resource_tracker.ensure_running()  # Starting that lets signals through again.
        with _holding_signals():
            self.process.start()
        sender.close()

    def stop(self, number: int | None = None) -> None:
        self.process.terminate()

    def kill(self, after: float = 0) -> None:
        """Unless it ends by itself within so many seconds."""
        self.process.join(after)
        self.process.kill()
        self.process.join()

    def outcome(self) -> Any:
        """Waits for what the function returns. Raises ChildProcessError if the process dies."""
        try:
            outcome = self.receiver.recv()
        except EOFError:
            self.process.join()
            raise ChildProcessError(f"its process {self.ending()}") from None
        self.process.join()
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def ending(self) -> str:
        code = self.process.exitcode
        if code is not None and -code in set(signal.Signals):
            return f"was killed by {signal.Signals(-code).name}"
        return f"ended with code {code}"


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    """Returns `function(*args)` from a `Child`, to which stop signals are passed on."""
    child = Child(function, *args)
    try:
        with stop_signals() as received, on_stop_signal(child.stop):
            outcome = child.outcome()
    finally:
        child.kill()
    if received and getattr(outcome, "status", None) != "interrupted":
        raise KeyboardInterrupt  # The signal came too late for the child, and must not be lost.
    return outcome


@contextlib.contextmanager
def _holding_signals() -> Iterator[None]:
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _call(sender: Connection, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    in_background(_end_with_parent)
    try:
        sender.send(function(*args))
    except InputError as error:
        sender.send(error)


def _end_with_parent() -> None:
    """An orphan would write on into a trial whose lock is gone."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
