"""What a person is told of an error that ended a trial."""

import errno
import traceback

from algoperf.run.memory import is_out_of_memory


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and _is_full_disk(error):
        return (
            f"the disk is full ({error.strerror}: {error.filename or 'a log'}). Earlier "
            "checkpoints are whole: make room, and resume."
        )
    fix = " Raise --micro_batches." if is_out_of_memory(error) else ""
    return f"{type(error).__name__}: {error}{fix}"


def trace_of(error: BaseException) -> str:
    return "" if _is_full_disk(error) else "".join(traceback.format_exception(error))


def _is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
