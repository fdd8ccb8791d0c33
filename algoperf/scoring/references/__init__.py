"""The reference algorithms' results on the mini workloads, to set a user's runs against.

A file holds, for each algorithm, a study's validation curves and its best point's over further
seeds. They run to the end of the budget, so they can be judged by any target.
"""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from algoperf.scoring.comparable import by_workload
from algoperf.scoring.curves import Curve
from algoperf.scoring.layout import Place
from algoperf.scoring.leaderboard import Leaderboard, score
from algoperf.scoring.rules import Choices
from algoperf.scoring.trials import Logs, Problem, Setup, Trial

FOLDER = Path(__file__).parent
FORMAT_VERSION = 1
SUFFIX = " (reference)"


def read_results(workload: str) -> dict[str, Any] | None:
    path = next((path for path in FOLDER.glob("*.json") if path.stem == workload), None)
    return None if path is None else dict(json.loads(path.read_bytes()))


def with_references(board: Leaderboard) -> Leaderboard | None:
    """Scores the board's trials among the references, on the workloads that have some."""
    own = [run.trial for runs in board.runs.values() for run in runs]
    trials: list[Trial] = []
    for workload, group in by_workload(own).items():
        if _is_standard(group[0].problem) and (results := read_results(workload)):
            trials += [*group, *as_trials(results, group[0].problem)]
    return score(Logs(trials), Choices(score_by="examples")) if trials else None


def _is_standard(problem: Problem) -> bool:
    """Generated data differs a little between library versions, but is the same problem."""
    changed = {override.partition("=")[0] for override in problem.overrides}
    is_built_in = (problem.scale, problem.data_origin) == ("mini", "generated")
    return is_built_in and problem.target.value is not None and changed <= {"target", "test_target"}


def as_trials(results: dict[str, Any], problem: Problem) -> Iterator[Trial]:
    """Each seed of an algorithm's best point stands for a study, so that their median counts."""
    for algorithm, found in results["algorithms"].items():
        best, where = found["trials"][found["best"]], (results["workload"], results["framework"])
        setup = Setup(
            ruleset=None, batch_size=found["batch_size"], hyperparameters=best["hyperparameters"],
            seed=None, submission_path=None, algorithm=algorithm, version=None, commit=None,
            code_modified=None, hardware=None, has_gpus=False, nodes=None,
        )  # fmt: skip
        for number, values in enumerate([best["values"], *found["seeds"]]):
            steps = np.array(found["steps"][: len(values)], float)
            yield Trial(
                place=Place(algorithm + SUFFIX, f"seed_{number}", *where, FOLDER),
                is_ours=True,
                problem=dataclasses.replace(problem, budget=found["steps"][-1]),
                setup=setup,
                curve=Curve(np.full(len(steps), np.nan), steps, np.array(values, float)),
                status=None,
                stopped_by="budget",
                seconds_spent={},
            )
