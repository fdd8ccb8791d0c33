"""Numbers and findings in words."""

import json
import math
from collections.abc import Sequence
from typing import Any

from algoperf.scoring.bootstrap import LEAST_STUDIES, Bootstrap
from algoperf.scoring.layout import printable
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.times import Run

NOTHING = "\N{EN DASH}"


def amount(value: float) -> str:
    """Of seconds, steps or examples."""
    if not math.isfinite(value):
        return NOTHING
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def measure(value: float) -> str:
    """Of a metric, to the digits that targets have."""
    return f"{value:.6g}" if math.isfinite(value) else NOTHING


def percent(share: float) -> str:
    if not math.isfinite(share):
        return NOTHING
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:,.0%}"


def setting(value: Any) -> str:
    """Of a hyperparameter, which may be any JSON value."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def listing(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]


def result(run: Run) -> str:
    curve = run.trial.curve
    if run.hit is not None:
        steps, seconds = amount(curve.steps[run.hit]), amount(curve.seconds[run.hit])
        return f"reached at step {steps}, in {seconds} s"
    verdict = "stopped once beaten" if run.verdict == "beaten" else run.verdict
    if run.best is None:
        return verdict
    short = f", {percent(run.shortfall)} short" if 0 < run.shortfall < math.inf else ""
    return f"{verdict}; best {run.target.metric} {measure(run.best_value)}{short}"


def headline(board: Leaderboard, resampled: Bootstrap) -> str:
    leader, *others = board.submissions
    runs = board.runs[leader]
    if not others and len(runs) == 1:
        return f"{leader} on {runs[0].trial.place.workload}: {result(runs[0])}."
    if not board.scores:
        return "No workload has a target on its data, so there are curves but no scores."
    if not others:
        scored = board.rules.suite.scored
        reached = sum(math.isfinite(board.time(leader, workload)) for workload in scored)
        hits = sum(run.hit is not None for run in runs)
        overall = f", and on {reached} of {len(scored)} workloads in the median study"
        return (
            f"{leader} reached the target in {hits} of {len(runs)} trials"
            f"{overall if len(scored) > 1 else ''}."
        )
    if not board.scores[leader]:
        return "No submission earned any points. The misses show how close each came."
    lead = f"{leader} has the highest score, {board.scores[leader]:.4f}"
    if board.scores[others[0]] == board.scores[leader]:
        lead = f"{leader} shares the highest score, {board.scores[leader]:.4f}"
    if not (known := [name for name in others if resampled.lead(leader, name)]):
        return f"{lead}, but with fewer than {LEAST_STUDIES} studies that cannot be told from luck."
    if close := [name for name in others if not resampled.can_tell_apart(leader, name)]:
        return f"{lead}, but these studies cannot tell it apart from {listing(close)}."
    rivals = known[0] if len(known) == 1 else "every other submission"
    return f"{lead}, and its lead over {rivals} holds when the studies are resampled."


def ties(board: Leaderboard, resampled: Bootstrap) -> list[str]:
    """A sentence for each submission that cannot be told from one below it."""
    sentences = []
    for rank, name in enumerate(board.submissions):
        below = [other for other in board.submissions[rank + 1 :] if resampled.lead(name, other)]
        if not resampled.interval(name):
            sentences.append(
                f"{name} has fewer than {LEAST_STUDIES} studies on a workload, so it cannot be "
                "told apart from any other."
            )
        elif close := [other for other in below if not resampled.can_tell_apart(name, other)]:
            sentences.append(f"{name} cannot be told apart from {listing(close)}.")
    return sentences
