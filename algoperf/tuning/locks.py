"""One process at a time may write a trial. The system frees the lock of one that dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from algoperf.errors import InputError

SECONDS_TO_WAIT = 1  # Longer than `is_running` holds a lock.


class TrialIsRunningError(InputError):
    @classmethod
    def of(cls, trial: Path) -> "TrialIsRunningError":
        return cls(f"{trial} is being run by another process. Let that end, or stop it.")


def _lock(trial: Path) -> filelock.BaseFileLock:
    # Beside the folder, so that it can be held while the folder is deleted.
    return filelock.FileLock(trial.with_name(f".{trial.name}.lock"))


@contextlib.contextmanager
def holding(trial: Path) -> Iterator[None]:
    lock = _lock(trial)
    try:
        lock.acquire(SECONDS_TO_WAIT)
    except filelock.Timeout:
        raise TrialIsRunningError.of(trial) from None
    try:
        yield
    finally:
        lock.release()


def is_running(trial: Path) -> bool:
    if not trial.exists():
        return False
    try:
        with _lock(trial).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True
    except PermissionError:  # Someone else's study can still be looked at.
        return False
