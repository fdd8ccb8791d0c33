"""The `algoperf` command: picks the subcommand, and turns bad input into exit code 2."""

import importlib
import os
import sys
from collections.abc import Sequence

import algoperf
from algoperf.errors import InputError, UnfinishedError, unknown

COMMANDS = {
    "run": "train a submission on a workload",
    "prepare": "turn a data set's raw files into training data",
    "check": "tell whether a submission is fit for a long run",
    "study": "run the trials that a benchmark score needs",
    "score": "turn logs into times to target and benchmark scores",
    "report": "turn logs into one HTML page, with figures and tables for a paper",
    "targets": "set targets for a workload and its data, by the official procedure",
    "rcp": "record and check reference convergence points",
    "regression": "tell whether an algorithm still trains as it did",
    "list": "show the workloads, algorithms and flavors",
}
BAD_INPUT, INTERRUPTED = 2, 130


def usage() -> str:
    lines = [f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items()]
    return "\n".join(["usage: algoperf COMMAND [--help]", "", *lines])


def main(argv: Sequence[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("--help", "-h", "--version"):
        print(algoperf.__version__ if command == "--version" else usage())
        return 0
    try:
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        code = int(importlib.import_module(f"algoperf.cli.{command}").main(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # As in `algoperf list | head`. Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) or error.filename else 1
    except UnfinishedError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
