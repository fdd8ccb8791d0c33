"""Puts the figures, tables and cards together, and writes them out."""

import base64
import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

import algoperf
from algoperf.documents import is_number
from algoperf.files import replacing
from algoperf.scoring.bootstrap import RESAMPLES, Bootstrap, bootstrap
from algoperf.scoring.comparable import hardware_conflict
from algoperf.scoring.gaps import find_gaps
from algoperf.scoring.leaderboard import Leaderboard
from algoperf.scoring.report import figures, style, tables, wording
from algoperf.scoring.report.cards import Card, card
from algoperf.scoring.report.style import Pen
from algoperf.scoring.speedups import Speedups
from algoperf.scoring.tables import Table, file_stem, write_text
from algoperf.scoring.times import Run, progress

PAGE = "report.html"


@dataclasses.dataclass(frozen=True)
class Picture:
    name: str  # Of its PDF file.
    description: str
    svg: str  # In base64. As an image of its own, nothing in it can touch the page.


def write_report(
    board: Leaderboard, speedups: Speedups | None, folder: Path, wider: Leaderboard | None = None
) -> Path:
    """Writes the page, `figures/*.pdf` and `tables/*.{tex,csv}`. Returns the page's path.

    `wider` has the same trials among the reference algorithms'.
    """
    with style.house_style():
        content = _Report(board, folder).content(speedups, wider)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(folder / PAGE, templates.get_template("page.html").render(content))
    return folder / PAGE


class _Report:
    """Each section's method writes its files, and returns what the template needs."""

    def __init__(self, board: Leaderboard, folder: Path) -> None:
        self.board, self.folder = board, folder
        self.runs = [run for runs in board.runs.values() for run in runs]
        self.pens = style.pens(board.submissions)
        self.stems: set[str] = set()
        for part in ("figures", "tables"):
            (folder / part).mkdir(parents=True, exist_ok=True)

    def content(self, speedups: Speedups | None, wider: Leaderboard | None) -> dict[str, Any]:
        board, resampled = self.board, bootstrap(self.board)
        is_contest = len(board.submissions) > 1 and bool(board.scores)
        self.table(tables.runs(board))
        return {
            "version": algoperf.__version__,
            "board": board,
            "trials": len(self.runs),
            "hardware": sorted({run.trial.setup.hardware or "" for run in self.runs} - {""}),
            "has_our_runs": any(run.trial.is_ours for run in self.runs),
            "headline": wording.headline(board, resampled),
            "contest": self.contest(resampled, speedups) if is_contest else None,
            "references": wider and self.references(wider),
            "times": self.times(),
            "curves": self.curves(),
            "misses": self.table(tables.misses(board)),
            "exact": self.table(tables.exact_measures(board)),
            "hyperparameters": self.hyperparameters(),
            "wall_time": self.wall_time(),
            "gaps": find_gaps(board),
            "cards": self.cards(),
        }

    def pdf(self, name: str, figure: Figure) -> str:
        """Returns the file's name, without its ending."""
        stem = file_stem(name, self.stems)
        with replacing(self.folder / "figures" / f"{stem}.pdf") as file:
            file.write(style.save(figure, "pdf"))
        return stem

    def picture(self, name: str, description: str, figure: Figure) -> Picture:
        svg = base64.b64encode(style.save(figure, "svg")).decode()
        return Picture(self.pdf(name, figure), description, svg)

    def legend(self, name: str, pens: Mapping[str, Pen]) -> Mapping[str, Pen]:
        self.pdf(f"legend_{name}", style.legend_alone(pens))
        return pens

    def table(self, table: Table) -> Table | None:
        table.write(self.folder / "tables")
        return table if table.rows else None

    def contest(self, resampled: Bootstrap, speedups: Speedups | None) -> dict[str, Any]:
        board = self.board
        self.pdf("profiles_with_legend", figures.labelled_profile(board))
        return {
            "standings": self.table(tables.standings(board, resampled, speedups)),
            "baseline": speedups and speedups.baseline,
            "pictures": [
                self.picture("profiles", "Performance profiles", figures.profile(board)),
                self.picture(
                    "scores", "Scores with intervals", figures.intervals(board, resampled)
                ),
            ],
            "legend": self.pens,
            "ties": wording.ties(board, resampled),
            "pairs": self.table(tables.pairs(board, resampled)),
            "resamples": RESAMPLES,
        }

    def references(self, wider: Leaderboard) -> dict[str, Any]:
        own = [name for name in wider.submissions if name in self.pens]
        others = style.pens([*self.pens, *(x for x in wider.submissions if x not in self.pens)])
        pens = {name: others[name] for name in own} | {
            name: pen._replace(dash="dashed")
            for name, pen in others.items()
            if name not in self.pens
        }
        pictures = []
        for workload in wider.workloads:
            entries = ((wider.entries.get((name, workload)), pen) for name, pen in pens.items())
            lines = [(entry.median_run, pen) for entry, pen in entries if entry]
            figure = figures.curves(workload, "examples", lines)
            about = f"Validation curves of {workload}, with the reference algorithms'"
            pictures.append(self.picture(f"references_{workload}", about, figure))
        return {
            "table": self.table(tables.among_references(wider)),
            "legend": self.legend("references", pens),
            "pictures": pictures,
        }

    def times(self) -> dict[str, Table]:
        suite, ran = self.board.rules.suite, self.board.workloads
        groups = {"times": suite.scored, "held_out_times": suite.held_out}
        made = {
            name: self.table(tables.times(self.board, name, present))
            for name, workloads in groups.items()
            if (present := [workload for workload in workloads if workload in ran])
        }
        return {name: table for name, table in made.items() if table}

    def curves(self) -> dict[str, Any]:
        board, labelled = self.board, _runs_to_draw(self.board)
        pens = self.pens if len(self.pens) > 1 else style.pens(dict.fromkeys(labelled.values()))
        lines: dict[str, list[tuple[Run, Pen]]] = collections.defaultdict(list)
        for run, label in labelled.items():
            lines[run.trial.place.workload].append((run, pens[label]))
        mixed_hardware = bool(hardware_conflict([run.trial for run in self.runs]))
        pictures = {
            workload: [
                self.picture(
                    f"curves_{workload}_{unit}",
                    f"Validation curves of {workload} against {unit}",
                    figures.curves(workload, unit, lines[workload]),
                )
                for unit in _units(lines[workload], mixed_hardware)
            ]
            for workload in sorted(lines)
        }
        main = set(board.rules.suite.scored) & set(lines) or set(lines)
        return {
            "legend": self.legend("curves", pens),
            "main": [each for name in pictures if name in main for each in pictures[name]],
            "others": [each for name in pictures if name not in main for each in pictures[name]],
            "mixed_hardware": mixed_hardware,
        }

    def hyperparameters(self) -> dict[str, Any]:
        unit, scored = self.board.rules.unit, self.board.rules.suite.scored
        pens = style.pens(name for name in scored if name in self.board.workloads)
        longest: dict[str, float] = collections.defaultdict(float)
        for run in self.runs:
            workload = run.trial.place.workload
            longest[workload] = max(longest[workload], progress(run.trial, unit).max(initial=0))
        pictures: dict[str, list[Picture]] = collections.defaultdict(list)
        for submission, runs in self.board.runs.items():
            runs = [run for run in runs if run.trial.place.workload in pens]
            for name in _varied(runs):
                groups = collections.defaultdict(list)
                for run in runs:
                    if is_number(run.trial.setup.hyperparameters.get(name)):
                        groups[pens[run.trial.place.workload]].append(run)
                figure = figures.hyperparameter(name, unit, groups, longest)
                file = f"hyperparameters_{submission}_{name}"
                pictures[submission].append(self.picture(file, f"Results against {name}", figure))
        return {"legend": self.legend("workloads", pens) if pictures else {}, "pictures": pictures}

    def wall_time(self) -> dict[str, Any]:
        spent = tables.seconds_spent(self.board)
        known = [a for a in tables.ACTIVITIES if any(a in parts for parts in spent.values())]
        section: dict[str, Any] = {"table": self.table(tables.wall_time(spent, known))}
        if len(known) > 1:
            pens = section["legend"] = self.legend("wall_time", style.pens(known))
            figure = figures.wall_time(spent, pens)
            section["picture"] = self.picture("wall_time", "Shares of the wall time", figure)
        return section

    def cards(self) -> dict[str, dict[str, list[Card]]]:
        """By submission and workload."""
        cards: dict[str, dict[str, list[Card]]] = {name: {} for name in self.board.submissions}
        for (submission, workload), entry in sorted(self.board.entries.items()):
            cards[submission][workload] = [card(run, self.folder) for run in entry.runs]
        return cards


def _runs_to_draw(board: Leaderboard) -> dict[Run, str]:
    """With their labels: the trial that set each submission's time, or all of one that is alone."""
    if len(board.submissions) > 1:
        entries = (
            (s, board.entries.get((s, w))) for s in board.submissions for w in board.workloads
        )
        return {entry.median_run: name for name, entry in entries if entry and entry.chosen}
    places = {run: run.trial.place for run in board.runs[board.submissions[0]]}
    is_one_study = len({place.study for place in places.values()}) == 1
    return {run: at.folder.name if is_one_study else at.study for run, at in places.items()}


def _units(lines: Sequence[tuple[Run, Pen]], mixed_hardware: bool) -> list[str]:
    sizes = {run.trial.setup.batch_size for run, _ in lines}
    units = ["steps", *(["examples"] if len(sizes) > 1 and None not in sizes else [])]
    return units if mixed_hardware else [*units, "seconds"]


def _varied(runs: Sequence[Run]) -> list[str]:
    """The numeric hyperparameters that were tuned."""
    values = collections.defaultdict(set)
    for run in runs:
        for name, value in run.trial.setup.hyperparameters.items():
            if is_number(value):
                values[name].add(value)
    return [name for name, seen in values.items() if len(seen) > 1]
