"""The report's tables."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping

from algoperf.documents import is_number
from algoperf.scoring.bootstrap import Bootstrap
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.report.wording import NOTHING, amount, measure, percent, setting
from algoperf.scoring.speedups import Speedups
from algoperf.scoring.tables import Cell, Table
from algoperf.scoring.times import Run

ACTIVITIES = ("training", "compiling", "evaluating", "logging", "starting the optimizer")


def _number(value: float, form: str) -> Cell:
    return Cell(value, NOTHING if math.isnan(value) else format(value, form))


def _amount(value: float) -> Cell:
    return Cell(value, amount(value))


def _measure(value: float | None) -> Cell:
    return Cell(value, NOTHING if value is None else measure(value))


def standings(board: Leaderboard, resampled: Bootstrap, speedups: Speedups | None) -> Table:
    rows: list[list[Cell | str]] = []
    scored, scores = board.rules.suite.scored, list(board.scores.values())
    for name, score in board.scores.items():
        reached = sum(math.isfinite(board.time(name, workload)) for workload in scored)
        rows.append(
            [
                _number(scores.index(score) + 1, "d"),
                name,
                Cell(score, f"{score:.4f}", "best" if score == scores[0] > 0 else ""),
                *(_number(end, ".3f") for end in resampled.interval(name) or (math.nan,) * 2),
                Cell(reached, f"{reached} of {len(scored)}"),
                *([_number(speedups.speedup(name), ".2f")] if speedups else []),
            ]
        )
    header = ["Rank", "Submission", "Score", "Low", "High", "Reached"]
    return Table("leaderboard", header + ["Speedup"] * bool(speedups), rows)


def pairs(board: Leaderboard, resampled: Bootstrap) -> Table:
    rows: list[list[Cell | str]] = []
    for first, second in itertools.combinations(board.submissions, 2):
        lead = board.scores[first] - board.scores[second]
        ends = resampled.lead(first, second) or (math.nan,) * 2
        verdict = "yes" if resampled.can_tell_apart(first, second) else "no"
        rows.append([first, second, *(_number(x, ".3f") for x in (lead, *ends)), verdict])
    return Table("pairs", ("Ahead", "Behind", "Lead", "Low", "High", "Told apart"), rows)


def times(board: Leaderboard, name: str, workloads: list[str]) -> Table:
    least = {
        workload: min(filter(math.isfinite, _column(board, workload)), default=None)
        for workload in workloads
    }

    def cell(row: int, workload: str) -> Cell:
        time, scored = board.time(board.submissions[row], workload), board.rules.suite.scored
        if not math.isfinite(time):
            return Cell(time, NOTHING if math.isnan(time) else "miss", "faint")
        if workload in scored and math.isinf(board.ratios[row, scored.index(workload)]):
            return Cell(time, f"({amount(time)})", "faint")
        is_best = time == least[workload] and len(board.submissions) > 1
        return Cell(time, amount(time), "best" if is_best else "")

    rows: list[list[Cell | str]] = [
        [submission, *(cell(row, workload) for workload in workloads)]
        for row, submission in enumerate(board.submissions)
    ]
    return Table(name, ("Submission", *workloads), rows)


def among_references(board: Leaderboard) -> Table:
    plain = times(board, "references", board.workloads)
    scores = (_number(board.scores[name], ".2f") for name in board.submissions)
    rows = [[name, score, *cells] for (name, *cells), score in zip(plain.rows, scores, strict=True)]
    return Table(plain.name, ("Submission", "Score", *board.workloads), rows)


def _column(board: Leaderboard, workload: str) -> list[float]:
    return [board.time(name, workload) for name in board.submissions]


def misses(board: Leaderboard) -> Table:
    """Each workload that a submission missed. For a submission alone, each trial that missed."""
    is_alone = len(board.submissions) == 1
    missed = [
        (run, entry)
        for entry in board.entries.values()
        for run in (entry.runs if is_alone else [entry.median_run] if entry.chosen else [])
        if run.hit is None and run.target.value is not None
    ]
    rows: list[list[Cell | str]] = []
    for run, entry in sorted(missed, key=lambda miss: (miss[0].trial.place.workload, miss[0].rank)):
        place, reached = run.trial.place, sum(each.hit is not None for each in entry.chosen)
        rows.append(
            [
                place.workload,
                place.name if is_alone else place.submission,
                Cell(run.shortfall, percent(run.shortfall)),
                _measure(run.best_value),
                _measure(run.target.value),
                run.verdict if is_alone else Cell(reached, f"{reached} of {len(entry.chosen)}"),
            ]
        )
    who, how = ("Trial", "Verdict") if is_alone else ("Submission", "Studies reached")
    return Table("misses", ("Workload", who, "Short by", "Best", "Target", how), rows)


def exact_values(run: Run) -> tuple[float, float] | None:
    """The official measure and the textbook one, at the hit or else at the best evaluation."""
    curve, at = run.trial.curve, run.best if run.hit is None else run.hit
    if curve.exact is None or at is None:
        return None
    return float(curve.values[at]), float(curve.exact[at])


def exact_measures(board: Leaderboard) -> Table:
    rows: list[list[Cell | str]] = [
        [workload, submission, entry.median_run.target.metric, *map(_measure, values)]
        for (submission, workload), entry in board.entries.items()
        if entry.chosen and (values := exact_values(entry.median_run))
    ]
    header = ("Workload", "Submission", "Metric", "Official", "Exact")
    return Table("exact_measures", header, sorted(rows))


def seconds_spent(board: Leaderboard) -> dict[str, dict[str, float]]:
    """By submission and activity, summed over trials. What no log records is left out."""
    totals = {}
    for name, runs in board.runs.items():
        total: dict[str, float] = collections.defaultdict(float)
        for run in runs:
            for activity, seconds in run.trial.seconds_spent.items():
                total[activity] += seconds if math.isfinite(seconds) else 0
        total["training"] = total.pop("on the clock") - total.get("compiling", 0)
        totals[name] = {activity: total[activity] for activity in ACTIVITIES if activity in total}
    return totals


def wall_time(spent: Mapping[str, Mapping[str, float]], activities: list[str]) -> Table:
    rows: list[list[Cell | str]] = [
        [name, *(_amount(parts.get(activity, math.nan)) for activity in activities)]
        for name, parts in spent.items()
    ]
    return Table("wall_time", ("Submission", *map(str.capitalize, activities)), rows)


def runs(board: Leaderboard) -> Table:
    every = [run for each in board.runs.values() for run in each]
    names = sorted({name for run in every for name in run.trial.setup.hyperparameters})
    header = ("Submission", "Workload", "Trial", "Verdict", "Steps", "Seconds", "Best", "Exact")
    return Table("runs", (*header, *names), [list(_run_cells(run, names)) for run in every])


def _run_cells(run: Run, hyperparameters: list[str]) -> Iterator[Cell | str]:
    place, curve, exact = run.trial.place, run.trial.curve, exact_values(run)
    yield from (place.submission, place.workload, place.name, run.verdict)
    for column in (curve.steps, curve.seconds):
        yield _amount(math.inf if run.hit is None else float(column[run.hit]))
    yield from (_measure(run.best_value), _measure(exact[1] if exact else None))
    for value in map(run.trial.setup.hyperparameters.get, hyperparameters):
        text = "" if value is None else setting(value)
        yield Cell(value, text) if is_number(value) else text
