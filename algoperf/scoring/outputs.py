"""The files of the official scorer, with its names and columns, and a few more."""

import collections
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from algoperf.files import write_json
from algoperf.scoring import profiles
from algoperf.scoring.gaps import find_gaps
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.speedups import Speedups
from algoperf.scoring.tables import Value, file_stem, write_csv
from algoperf.scoring.targets import base_of
from algoperf.scoring.times import Run

SUMMARY_COLUMNS = (
    "", "workload", "trial", "val target metric name", "val target metric value",
    "val target reached", "best metric value on val", "time to best eval on val (s)",
    "time to target on val (s)", "step_time (s)", "step_hint",
    "study", "steps to target on val", "verdict",  # These are not official.
)  # fmt: skip


def write_scores(board: Leaderboard, speedups: Speedups | None, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names, suite = board.submissions, board.rules.suite
    write_csv(folder / "scores.csv", ("submission", "score"), board.scores.items())

    # As in the official file, variants that are not held out are dropped if any are.
    timed = [name for name in board.workloads if suite.targets[name].value is not None]
    workloads = sorted({*board.columns, *([] if suite.held_out else timed)})
    times: list[list[Value]] = [[s, *(board.time(s, w) for w in workloads)] for s in names]
    write_csv(folder / "time_to_targets.csv", ("submission", *workloads), times)

    shares = zip(names, profiles.profiles(board.ratios).tolist(), strict=True)
    header = ("submission", *profiles.TAUS.tolist())
    write_csv(folder / "performance_profile_score.csv", header, ([n, *row] for n, row in shares))

    hints = _step_hints(board)
    stems: set[str] = set()
    for name, runs in board.runs.items():
        path = folder / f"{file_stem(name, stems)}_summary.csv"
        write_csv(path, SUMMARY_COLUMNS, _summary(runs, hints))

    header = ("submission", "baseline", "time_ratio_geomean", "speedup")
    write_csv(folder / "speedups.csv", header, _speedup_rows(speedups) if speedups else [])
    gaps = [gap[:3] for gap in find_gaps(board)]
    skipped = [("", "", f"skipped {path}") for path in board.skipped]
    write_csv(folder / "gaps.csv", ("submission", "workload", "gap"), gaps + skipped)
    version = board.rules.flavor.name.removeprefix("v")
    write_json(folder / "workload_targets.json", suite.as_json(version, hints))


def _speedup_rows(speedups: Speedups) -> Iterator[Sequence[Value]]:
    for name, ratio in speedups.time_ratios.items():
        yield name, speedups.baseline, ratio, speedups.speedup(name)


def _step_hints(board: Leaderboard) -> dict[str, int | None]:
    budgets = board.rules.flavor.budgets
    hints = {
        name: budgets[base_of(name)].step_hint if base_of(name) in budgets else None
        for name in board.rules.suite.targets
    }
    for (_, workload), entry in board.entries.items():
        hints[workload] = entry.runs[0].trial.problem.step_hint or hints[workload]
    return hints


def _summary(runs: Sequence[Run], hints: dict[str, int | None]) -> Iterator[Sequence[Value]]:
    step_times = _step_times(runs)
    for index, run in enumerate(runs):
        place, curve = run.trial.place, run.trial.curve
        yield (
            index,
            f"{place.workload}_{place.framework}",
            place.folder.name,
            f"validation/{run.target.metric}",
            run.target.value,
            run.hit is not None,
            run.best_value,
            None if run.best is None else float(curve.seconds[run.best]),
            math.inf if run.hit is None else float(curve.seconds[run.hit]),
            step_times[place.workload],
            run.trial.problem.step_hint or hints[place.workload],
            place.study,
            math.inf if run.hit is None else int(curve.steps[run.hit]),
            run.verdict,
        )


def _step_times(runs: Sequence[Run]) -> dict[str, float]:
    """By workload: the median seconds a step, over all trials and all spans up to an evaluation."""
    curves = collections.defaultdict(list)
    for run in runs:
        curves[run.trial.place.workload].append(run.trial.curve)
    medians = {}
    for workload, group in curves.items():
        # Each trial starts at 0. The span from the last one's end back to 0 has no positive steps.
        seconds = np.diff(np.concatenate([part for c in group for part in ([0], c.seconds)]))
        steps = np.diff(np.concatenate([part for c in group for part in ([0], c.steps)]))
        per_step = seconds[steps > 0] / steps[steps > 0]
        medians[workload] = float(np.median(per_step)) if len(per_step) else math.nan
    return medians
