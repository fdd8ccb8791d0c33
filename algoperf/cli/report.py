"""`algoperf report`."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from algoperf.cli.flags import Flags
from algoperf.cli.scoring_flags import define_scoring_flags, leaderboard
from algoperf.errors import InputError

USAGE = """
    usage: algoperf report DIR... [--output_dir DIR] [flags]

    Turns logs into one HTML page that works offline, with its figures as PDF and its tables as
    LaTeX and CSV. A DIR is a trial, a study, a submission, or a folder of submissions.
    Example: algoperf report experiment_runs
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("Output")
    f.string("output_dir", "report", "Where report.html, figures/ and tables/ go.")
    f.boolean("references", True, "Set mini runs against the shipped reference results.")
    define_scoring_flags(f)
    f.parse(arguments, positional=len(arguments))
    if not f.positional or not all(f.positional):
        raise InputError("name a folder of logs, as in `algoperf report experiment_runs`.")
    if not all(map(importlib.util.find_spec, ("jinja2", "matplotlib"))):
        raise InputError("a report needs jinja2 and matplotlib. Install algoperf[report].")
    output = f.path("output_dir")
    assert output

    from algoperf.scoring.references import with_references
    from algoperf.scoring.report.page import write_report
    from algoperf.scoring.speedups import find_speedups

    board = leaderboard(f, [Path(name).expanduser() for name in f.positional])
    wider = with_references(board) if f["references"] else None
    page = write_report(board, find_speedups(board, f["baseline"]), output, wider)
    print(f"Report: {page}")
    return 0
