"""One `algoperf regression`: which cells it has, and recording or checking them all."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from algoperf import backend, terminal
from algoperf.data.locate import scale_of
from algoperf.errors import InputError, unknown
from algoperf.regression import convergence, curves
from algoperf.regression.findings import Finding, verdict, write_reports
from algoperf.regression.runs import Cell, RunError, Runner
from algoperf.run.algorithms import shipped_algorithms
from algoperf.run.process import in_fresh_process
from algoperf.run.provenance import code_state
from algoperf.run.submission import find_source
from algoperf.scoring.rcp.entries import Entry, add_entries, read_entries
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import PROBE, get_definition

CURVES, POINTS = "curves.json", "rcps.json"
Task = tuple[Cell, Any, Callable[[], Finding]]  # With the name of its check.


def _device(framework: str) -> str:
    return "cpu" if backend.load_backend(framework).on_cpu() else "gpu"


def find_cells(
    submission: str,
    against: str | None,
    workloads: Sequence[str] | None,
    framework: str | None,
    data_dir: Path | None,
    scale: str | None,
) -> list[Cell]:
    shipped, names = shipped_algorithms(), dict.fromkeys(workloads or V1_0.budgets)
    if against is not None and against not in shipped:
        raise unknown("algorithm", against, shipped)
    names.pop(PROBE, None)
    scales = {name: scale_of(get_definition(name).dataset, data_dir) for name in names}
    each_installed = submission in shipped and framework is None
    installed = [*filter(backend.is_installed, backend.FRAMEWORKS)] if each_installed else []
    frameworks: Sequence[str | None] = installed or [framework]
    cells = []
    for source in (find_source(submission, each) for each in frameworks):
        if (reference := shipped.get(against or "", source.algorithm)) is None:
            raise InputError(f"say which algorithm {source.path} is, as in --against shampoo.")
        device = in_fresh_process(_device, source.framework)  # This one must not hold a GPU.
        cells.append(Cell(source, reference, PROBE, "mini", None, device))
        cells += [Cell(source, reference, x, scale or scales[x], data_dir, device) for x in names]
    return cells


class Session:
    def __init__(
        self, cells: Sequence[Cell], references: Path | None, output: Path, jobs: int, resume: bool
    ) -> None:
        self._cells, self._output, self._jobs = cells, output, jobs
        self._references = references or cells[0].reference.folder
        self._run = Runner(output / "runs", resume)
        # Read now, so that a damaged file is found before any run.
        self._curves = curves.read_curves(self._references / CURVES)
        points = self._references / POINTS
        self._entries = read_entries(points) if points.exists() else []

    def check(self, with_convergence: bool) -> int:
        tasks: list[Task] = []
        for cell in self._cells:
            wanted: dict[str, Any] = {"curve": (curves.check, self._curves.get(cell.name))}
            if with_convergence and cell.workload != PROBE:
                entry = convergence.find_entry(self._entries, cell)
                wanted["convergence"] = convergence.check, entry
            for name, (function, reference) in wanted.items():
                if reference is None:
                    raise InputError(
                        f"{self._references} has no {name} reference for {cell.name}. Make one "
                        "with --record, on code that you trust."
                    )
                tasks.append((cell, name, functools.partial(function, self._run, cell, reference)))
        return self._finish(self._carry_out(tasks))

    def record(self, steps: int, seeds: int) -> int:
        """Stores what succeeded, and only at the end, as that modifies a checkout."""
        if self._cells[0].source.algorithm != self._cells[0].reference:
            raise InputError("--record takes a shipped algorithm, without --against.")
        if code_state()["code_modified"] is not False:
            raise InputError("--record needs unmodified code. Commit or undo the changes first.")
        new_curves, new_entries = dict[str, curves.Curve](), list[Entry]()

        def curve(cell: Cell) -> Finding:
            new_curves[cell.name] = new = curves.record(self._run, cell, steps)
            widest = max(
                x / abs(y) for x, y in zip(new.tolerances, new.losses.values(), strict=True)
            )
            return Finding(cell, "curve", "recorded", f"its widest tolerance is {widest:.2%}.")

        def point(cell: Cell) -> Finding:
            new_entries.append(new := convergence.record(self._run, cell, seeds))
            needed = ", ".join(f"{rows / new.batch_size:.0f}" for rows in new.values)
            return Finding(cell, "convergence", "recorded", f"{needed} steps to target.")

        self._references.mkdir(parents=True, exist_ok=True)
        tasks: list[Task] = [(x, "curve", functools.partial(curve, x)) for x in self._cells]
        with_target = [cell for cell in self._cells if seeds and cell.workload != PROBE]
        tasks += [(x, "convergence", functools.partial(point, x)) for x in with_target]
        findings = self._carry_out(tasks)
        curves.add_curves(self._references / CURVES, new_curves)
        if new_entries:
            new_entries.sort(key=lambda entry: entry.name)
            add_entries(self._references / POINTS, new_entries, overwrite=True)
        return self._finish(findings)

    def _carry_out(self, tasks: Sequence[Task]) -> list[Finding]:
        def attempt(task: Task) -> Finding:
            (cell, name, function), start = task, time.monotonic()
            try:
                finding = function()
            except RunError as error:
                finding = Finding(cell, name, "failed", str(error))
            terminal.say(str(finding))
            return dataclasses.replace(finding, seconds=time.monotonic() - start)

        self._output.mkdir(parents=True, exist_ok=True)
        for stale in ("junit.xml", "summary.md"):  # An interruption must not leave an old pass.
            (self._output / stale).unlink(missing_ok=True)
        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(attempt, tasks))

    def _finish(self, findings: Sequence[Finding]) -> int:
        write_reports(self._output, findings)
        terminal.say(f"{verdict(findings)} Reports: {self._output}")
        return int(any(finding.is_bad for finding in findings))
