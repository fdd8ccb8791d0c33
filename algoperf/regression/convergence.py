"""One run's steps to target, against a recorded convergence point.

MLPerf's test is wrong one time in ten, so over a matrix it would raise an alarm most nights. This
one takes the band that a single further run should fall in 999 times in 1,000.
"""

import itertools
import json
import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy.special import stdtrit

from algoperf.errors import InputError
from algoperf.regression.findings import Finding
from algoperf.regression.runs import Cell, RunError, Runner, result_of
from algoperf.scoring.rcp import runs as rcp
from algoperf.scoring.rcp.entries import Entry
from algoperf.scoring.trials import read_logs

CONFIDENCE = 0.999
CHANGES = "convergence_changes.json"


def band(steps: Sequence[float], period: float) -> tuple[float, float]:
    """A prediction interval for the logarithm. A hit can always come one evaluation off."""
    logs, count = [*map(math.log, steps)], len(steps)
    spread = statistics.stdev(logs) * math.sqrt(1 + 1 / count)
    factor = math.exp(float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * spread)
    middle = statistics.geometric_mean(steps)
    return min(middle / factor, min(steps) - period), max(middle * factor, max(steps) + period)


def find_entry(entries: Sequence[Entry], cell: Cell) -> Entry | None:
    wanted = {
        "Benchmark": cell.workload,
        "Algorithm": cell.algorithm,
        "Framework": cell.source.framework,
        "Scale": cell.scale,
    }
    return next((x for x in entries if wanted.items() <= dict(x.fields).items()), None)


def point_of(cell: Cell) -> dict[str, Any]:
    """The default point, but for the changes that it needs to reach a target with every seed."""
    path = cell.reference.folder / CHANGES
    changes = json.loads(path.read_bytes()) if path.exists() else {}
    name = f"{cell.workload}_{cell.source.framework}_{cell.scale}"
    return cell.default_point() | dict(changes.get(name, {}))


def record(run: Runner, cell: Cell, seeds: int) -> Entry:
    point = point_of(cell)
    trials = [run(cell, f"seed_{seed}", point, seed) for seed in range(seeds)]
    try:
        (entry,) = rcp.record(read_logs(trials).trials)
    except InputError as error:
        raise RunError(str(error)) from None
    return entry


def check(run: Runner, cell: Cell, entry: Entry) -> Finding:
    trial = run(cell, "seed_0", point_of(cell), 0)
    result, (logged,) = result_of(trial), read_logs([trial]).trials
    steps, evaluated = result.steps_to_target, logged.curve.steps
    period = max((b - a for a, b in itertools.pairwise(evaluated)), default=1)
    least, most = band([rows / entry.batch_size for rows in entry.values], period)
    found = "the target was missed" if steps is None else f"{steps:,} steps to target"
    detail = f"{found}; the reference's band is {max(least, 1):,.0f} to {most:,.0f}."
    holds = steps is not None and least <= steps <= most
    then = {"target": entry.fields.get("Target"), "batch_size": entry.batch_size}
    for name, value in then.items():
        if (now := getattr(result, name)) != value:
            holds, detail = False, f"{detail} The {name} is {now}, and was {value}."
    return Finding(cell, "convergence", "passed" if holds else "drifted", detail)
