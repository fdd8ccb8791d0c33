"""A leaderboard as text for the terminal."""

import math
from collections.abc import Sequence

from algoperf.scoring.gaps import find_gaps
from algoperf.scoring.layout import printable
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.speedups import Speedups

MOST_LINES = 20  # Of each list. The files have the rest.


def summary(board: Leaderboard, speedups: Speedups | None) -> str:
    trials = sum(map(len, board.runs.values()))
    lines = [f"Trials: {trials:,}. Rules: {board.rules}."]
    if board.scores:
        lines += ["", *_standings(board, speedups)]
    lines += _listed("Notes", board.rules.notes)
    lines += _listed("Gaps", [str(gap) for gap in find_gaps(board)])
    lines += _listed("Skipped", [str(path) for path in board.skipped])
    return "\n".join(map(printable, [*lines, ""]))


def _standings(board: Leaderboard, speedups: Speedups | None) -> list[str]:
    width, scored = max(map(len, ["Submission", *board.submissions])), board.rules.suite.scored
    over = f"  Speedup over {speedups.baseline}" if speedups else ""
    lines = [f"{'Submission':<{width}}   Score  Reached{over}"]
    for name, score in board.scores.items():
        reached = f"{sum(math.isfinite(board.time(name, w)) for w in scored)} of {len(scored)}"
        speedup = speedups.speedup(name) if speedups else math.nan
        faster = "" if math.isnan(speedup) else f"  {speedup:.2f}"
        lines.append(f"{name:<{width}}  {score:.4f}  {reached:>7}{faster}")
    return lines


def _listed(title: str, items: Sequence[str]) -> list[str]:
    rest = [f"and {len(items) - MOST_LINES:,} more in gaps.csv"] if len(items) > MOST_LINES else []
    shown = items if title == "Notes" else [*items[:MOST_LINES], *rest]
    return ["", f"{title}:", *(f"  {item}" for item in shown)] if items else []
