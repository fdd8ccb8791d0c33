"""The report's figures. Call them within `house_style`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullLocator, PercentFormatter

from algoperf.files import replacing
from algoperf.scoring import profiles
from algoperf.scoring.bootstrap import Bootstrap
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.report import style
from algoperf.scoring.report.style import FAINT, INK, WIDTH, Pen
from algoperf.scoring.times import Run, progress

SHORTFALLS = (1e-3, 1)  # The range that the band of misses shows, on a log scale.
MISS_BAND = (1.12, 1.55)
TOO_LARGE = 1e30  # The perplexity of a diverged run would overflow the axis.


def profile(board: Leaderboard, size: tuple[float, float] = (WIDTH, 2.9)) -> Figure:
    x, y = f"τ: {board.rules.unit} as a multiple of the best", "Workloads solved within τ"
    figure, axes = style.panel("Performance profiles", x, y, size)
    pens, count = style.pens(board.submissions), len(board.submissions)
    for rank, (name, ratios) in enumerate(zip(board.submissions, board.ratios, strict=True)):
        taus = np.array([1, *np.sort(ratios[ratios <= profiles.MAX_RATIO]), profiles.MAX_RATIO])
        # Lines at one level would hide each other, so they are spread over 3% of the axis.
        nudge = ((count - 1) / 2 - rank) * min(0.006, 0.03 / count)
        shares = (ratios <= taus[:, None]).mean(axis=1) + nudge
        axes.step(taus, shares, where="post", zorder=3 + count - rank, **pens[name].line)
    axes.set(xlim=(0.97, profiles.MAX_RATIO), ylim=(-0.04, 1.04), xticks=[1, 2, 3, 4])
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def labelled_profile(board: Leaderboard) -> Figure:
    figure, pens = profile(board, (4.6, 2.9)), style.pens(board.submissions)
    named = {f"{score:.4f}  {name}": pens[name] for name, score in board.scores.items()}
    style.add_legend(figure, named, loc="upper left", bbox_to_anchor=(0.99, 0.93))
    return figure


def write_profile(board: Leaderboard, path: Path) -> None:
    with style.house_style(), replacing(path) as file:
        file.write(style.save(labelled_profile(board), path.suffix.removeprefix(".")))


def intervals(board: Leaderboard, resampled: Bootstrap) -> Figure:
    figure, axes = _rows("Scores", "Score and 95% interval", board.submissions)
    for row, (name, pen) in enumerate(style.pens(board.submissions).items()):
        if interval := resampled.interval(name):
            axes.plot(interval, (row, row), color=pen.colour, linewidth=1.6)
        axes.plot(board.scores[name], row, "o", color=pen.colour, markersize=4)
    axes.set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter("{x:g}")
    return figure


def wall_time(spent: Mapping[str, Mapping[str, float]], pens: Mapping[str, Pen]) -> Figure:
    """Takes each submission's seconds by what they were spent on."""
    figure, axes = _rows("Wall time", "Share of all trials' time", list(spent))
    seconds = np.array([[parts.get(part, 0) for part in pens] for parts in spent.values()])
    shares = seconds / np.maximum(seconds.sum(axis=1, keepdims=True), 1e-9)
    starts = shares.cumsum(axis=1) - shares
    for column, pen in enumerate(pens.values()):
        axes.barh(range(len(spent)), shares[:, column], 0.62, starts[:, column], color=pen.colour)
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _rows(title: str, x: str, names: Sequence[str]) -> tuple[Figure, Axes]:
    labels = [style.shorten(name, 24) for name in names]
    size, left = (WIDTH, 0.75 + 0.195 * len(names)), 0.2 + 0.052 * max(map(len, labels))
    figure, axes = style.panel(title, x, "", size, left)
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return figure, axes


def curves(workload: str, unit: str, lines: Sequence[tuple[Run, Pen]]) -> Figure:
    target = lines[0][0].target
    figure, axes = style.panel(workload, unit.capitalize(), f"Validation {target.metric}")
    for run, pen in reversed(lines):
        y = _values_to_draw(run)
        x = progress(run.trial, unit)[: len(y)]
        axes.plot(x, y, linewidth=0.9, marker="." if len(x) == 1 else "", **pen.line)
        if run.hit is not None:
            dot: dict[str, Any] = {
                "markersize": 4,
                "markeredgecolor": "white",
                "markeredgewidth": 0.5,
            }
            axes.plot(x[run.hit], y[run.hit], "o", color=pen.colour, zorder=4, **dot)
    if target.value is not None:
        axes.axhline(target.value, color=INK, linewidth=0.7, linestyle=(0, (4, 2)), zorder=3)
        # The label goes beyond the best hit, where no curve is.
        ends = [_values_to_draw(run)[-1] for run, _ in lines if run.hit is not None]
        clear = max([target.value, *ends], key=lambda value: target.sign * value)
        label = f"target {target.value:g}"
        side = "bottom" if target.sign > 0 else "top"
        axes.annotate(
            label, (0.01, clear), (0, 3.5 * target.sign), axes.get_yaxis_transform(),
            "offset points", va=side, fontsize=7.5,
        )  # fmt: skip
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if axes.get_xlim()[1] > 10 else "{x:g}")
    _zoom_to_the_finish(axes, [run for run, _ in lines])
    return figure


def _values_to_draw(run: Run) -> np.ndarray:
    """Up to the hit. Official runs go on, to the test target."""
    values = run.trial.curve.values[: None if run.hit is None else run.hit + 1]
    return np.where(abs(values) < TOO_LARGE, values, np.nan)


def _zoom_to_the_finish(axes: Axes, runs: Sequence[Run]) -> None:
    """Untrained models and diverged runs would squeeze all that matters into one line of pixels."""
    target = runs[0].target
    scores = [target.sign * _values_to_draw(run) for run in runs]
    scores = [finite for each in scores if len(finite := each[np.isfinite(each)])]
    if not scores or max(map(len, scores)) < 5:
        return
    goal = [] if target.value is None else [target.sign * target.value]
    best = max([*goal, *(each.max() for each in scores)])
    early = np.quantile([each[max(1, len(each) // 8) :].min(initial=best) for each in scores], 0.4)
    worst = min([*goal, early, np.quantile([each.max() for each in scores], 0.2)])
    if margin := 0.15 * (best - worst):
        axes.set_ylim(*sorted((target.sign * (worst - margin), target.sign * (best + margin))))


def hyperparameter(
    name: str, unit: str, runs: Mapping[Pen, Sequence[Run]], longest: Mapping[str, float]
) -> Figure:
    """Hits are dots at their time, and misses are crosses in a band above, by how far they missed.

    `longest` is how far any trial on each workload went. It brings the workloads to one scale.
    """
    figure, axes = style.panel("", name, "", left=0.72)
    every, is_crowded = [], sum(map(len, runs.values())) > 40
    for pen, group in runs.items():
        x = np.array([run.trial.setup.hyperparameters[name] for run in group], dtype=float)
        x = x.clip(-TOO_LARGE, TOO_LARGE)
        y = np.array([_height(run, longest[run.trial.place.workload]) for run in group])
        marks: dict[str, Any] = {
            "color": pen.colour,
            "markersize": 3.2 if is_crowded else 5,
            "alpha": 0.75,
        }
        axes.plot(x[y <= 1], y[y <= 1], "o", markeredgewidth=0, **marks)
        axes.plot(x[y > 1], y[y > 1], "x", markeredgewidth=0.7, **marks)
        every += x.tolist()
    if min(every) > 0 and max(every) / min(every) >= 30:
        axes.set_xscale("log")
        steps = (1, 3) if max(every) / min(every) < 300 else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    low, high = MISS_BAND
    axes.axhspan(low - 0.06, high + 0.06, color="#f3f4f6", zorder=0)
    ticks = {0: "0%", 0.5: "50%", 1: "100%", low: "0.1%", (2 * high + low) / 3: "10%"}
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(0, high + 0.06)
    for height, label in ((0.5, f"{unit.capitalize()} used"), ((low + high) / 2, "Missed by")):
        where = axes.get_yaxis_transform()
        axes.text(-0.2, height, label, transform=where, rotation=90, va="center", ha="center")
    axes.axhline(low - 0.06, color=FAINT, linewidth=0.4)
    return figure


def _height(run: Run, longest: float) -> float:
    if math.isfinite(run.time):
        return run.time / (longest or 1)
    shortfall = np.clip(run.shortfall, *SHORTFALLS)
    return float(np.interp(np.log(shortfall), np.log(SHORTFALLS), MISS_BAND))
