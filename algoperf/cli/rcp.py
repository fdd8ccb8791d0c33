"""`algoperf rcp`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from algoperf.cli.flags import Flags
from algoperf.errors import InputError, unknown

if TYPE_CHECKING:
    from algoperf.scoring.rcp.entries import Entry
    from algoperf.scoring.rcp.runs import Finding
    from algoperf.scoring.trials import Trial

USAGE = """
    usage: algoperf rcp record DIR... --rcps FILE
           algoperf rcp check DIR... --rcps FILE
           algoperf rcp check --values A,B,C --batch_size N --rcps FILE

    Reference convergence points, as MLPerf Training has them. `record` adds what runs of a shipped
    algorithm needed to FILE. `check` tests other runs against that, and exits with 1 if they fail.
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("Flags")
    f.string("rcps", None, "The JSON file of entries: algoperf's, or one of MLPerf's.")
    f.section("For record")
    f.boolean("overwrite", False, "Replace an entry of the same name.")
    f.section("For check")
    f.string("algorithm", None, "The reference. Default: the runs' own, or the file's only one.")
    f.boolean("prune", True, "Drop points that are slower than their neighbours imply.")
    f.boolean("fail_if_slow", False, "Fail runs that are too slow. MLPerf lets them pass.")
    f.string("values", None, "In place of DIR: what each run needed, in the file's unit, or inf.")
    f.integer("batch_size", None, "The batch size of --values.", least=1)
    f.parse(arguments, positional=len(arguments))
    actions = {"record": _record, "check": _check}
    if not f.positional:
        raise InputError("say `algoperf rcp record` or `algoperf rcp check`. See --help.")
    if f.positional[0] not in actions:
        raise unknown("action", f.positional[0], actions)
    return actions[f.positional[0]](f, Path(f.required("rcps")).expanduser())


def _trials(f: Flags) -> Sequence[Trial]:
    from algoperf.scoring.trials import read_logs

    if not (directories := f.positional[1:]) or not all(directories):
        raise InputError("name the folders of the runs. See --help.")
    return read_logs(Path(name).expanduser() for name in directories).trials


def _record(f: Flags, path: Path) -> int:
    from algoperf.scoring.rcp.check import Point
    from algoperf.scoring.rcp.entries import add_entries
    from algoperf.scoring.rcp.runs import record

    entries = record(_trials(f))
    add_entries(path, entries, f["overwrite"])
    for entry in entries:
        point = Point.of(entry.batch_size, entry.values)
        print(
            f"Recorded {entry.name} in {path}: {len(entry.values)} runs, olympic mean "
            f"{point.mean:,.0f} examples, deviation {point.deviation:,.0f}."
        )
        if not point.deviation:
            print("  All runs met the target at one evaluation, so any other mean will stand out.")
    return 0


def _check(f: Flags, path: Path) -> int:
    from algoperf.scoring.rcp.entries import read_entries
    from algoperf.scoring.rcp.runs import check_trials

    entries = read_entries(path)
    if f["values"] is None and f["batch_size"] is None:
        findings = check_trials(_trials(f), entries, f["algorithm"], f["prune"])
    else:
        findings = [_check_values(f, path, entries)]
    failures = 0
    for finding in findings:
        is_slow = finding.check.verdict == "too slow"
        passes = finding.check.passes and not (is_slow and f["fail_if_slow"])
        failures += not passes
        print(f"{'PASS' if passes else 'FAIL'} {finding}")
    return 1 if failures else 0


def _check_values(f: Flags, path: Path, entries: Sequence[Entry]) -> Finding:
    from algoperf.scoring.rcp.check import check
    from algoperf.scoring.rcp.entries import by_batch_size
    from algoperf.scoring.rcp.runs import Finding

    if f.positional[1:]:
        raise InputError("pass either folders, or --values and --batch_size.")
    batch_size, text = int(f.required("batch_size")), f.required("values")
    try:
        values = [float(value) for value in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not all(value > 0 for value in values):
        raise InputError(f"--values={text}: give numbers above 0, separated by commas.")
    entries = [e for e in entries if f["algorithm"] in (None, e.fields.get("Algorithm"))]
    if len(benchmarks := {entry.benchmark for entry in entries}) != 1:
        raise InputError(
            f"--values needs entries of one benchmark, and {path} has {len(benchmarks)}."
        )
    (benchmark,) = benchmarks
    outcome = check(by_batch_size(entries), batch_size, values, benchmark, f["prune"])
    return Finding(benchmark, batch_size, outcome)
