"""Messages and progress for people. Off a terminal, both come as plain lines."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(message, flush=True)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def counter(label: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how many more units are done."""
    console = Console()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    done, last_line = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        text = f"{label}: {done:,}{f' of {total:,}' if total else ''} {unit}"
        bar.update(task, completed=done, description=text)
        if bar.disable and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            say(text)
            last_line = time.monotonic()

    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(label, total=total)
    with contextlib.nullcontext() if bar.disable else bar:
        yield advance
