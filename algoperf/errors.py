"""The error that users can mend themselves."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file or flag, the cause and the fix."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among the valid ones."""
    valid = list(valid)
    close = difflib.get_close_matches(name, valid, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"unknown {kind} {name!r}.{guess} Choose from: {', '.join(valid)}.")


class UnfinishedError(Exception):
    """Work that its input does not rule out, but that did not succeed. The exit code is 1."""
