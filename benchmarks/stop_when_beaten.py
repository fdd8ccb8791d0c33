"""What `--stop_when_beaten` would have saved on real logs, with each study's trials run in turn.

usage: python benchmarks/stop_when_beaten.py LOGS...
"""

import itertools
import math
import statistics
import sys
from collections.abc import Sequence

from algoperf.scoring.leaderboard import score
from algoperf.scoring.times import Run
from algoperf.scoring.trials import read_logs


def seconds_alone(run: Run) -> float:
    """Up to the target, where an algoperf trial stops in any case, or to the end of its log."""
    return min(run.time, float(run.trial.curve.seconds.max(initial=0)))


def seconds_in_turn(runs: Sequence[Run]) -> float:
    total, best = 0.0, math.inf
    for run in runs:
        total, best = total + min(seconds_alone(run), best), min(best, run.time)
    return total


def main(folder: str) -> None:
    entries = score(read_logs([folder])).entries.values()
    studies = [study for entry in entries for study in entry.studies.values()]
    whole = sum(seconds_alone(run) for study in studies for run in study)
    as_logged = sum(map(seconds_in_turn, studies))
    any_order = sum(
        statistics.mean(map(seconds_in_turn, itertools.permutations(study))) for study in studies
    )
    print(
        f"{folder}: {sum(map(len, studies)):,} trials, {whole / 3600:,.0f} hours on the clock. "
        f"Saved: {1 - as_logged / whole:.1%} in their order, {1 - any_order / whole:.1%} over all "
        "orders."
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    for each in sys.argv[1:]:
        main(each)
