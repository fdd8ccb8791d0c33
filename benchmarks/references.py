"""Makes the reference results that reports show, and prints the tables of docs/mini.md.

    python benchmarks/references.py [-w a,b] [--parallel N]
    python benchmarks/references.py --tables

Each algorithm gets one study of 5 trials, and its best point 2 more seeds. Run it again to finish
what is missing. A workload's file is written as soon as it is whole.
"""

import argparse
import json
import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from algoperf.files import replacing
from algoperf.run.plan import TrialOptions, TrialPlan
from algoperf.scoring import references
from algoperf.scoring.curves import Curve
from algoperf.scoring.leaderboard import Leaderboard, score
from algoperf.scoring.targets import Target
from algoperf.scoring.times import Entry, Run
from algoperf.scoring.trials import Logs, Problem, read_logs
from algoperf.tuning import local
from algoperf.tuning.contender import Contender, run_to_the_end
from algoperf.tuning.request import Request
from algoperf.workload.flavors import TRIALS_PER_STUDY, V1_0
from algoperf.workload.registry import get_definition

ALGORITHMS = "nadamw", "nesterov", "shampoo", "muon", "schedule_free"
MORE_SEEDS = 2


def target_of(workload: str) -> Target:
    return Target.of(get_definition(workload))


def run_study(plans: Sequence[TrialPlan], slots: Sequence[local.Slot]) -> Entry:
    """The trials have no target, so that they spend their budget. They are judged afterwards."""
    run_to_the_end(plans, slots)
    workload = plans[0].workload
    logs = read_logs([plan.folder for plan in plans], targets={workload: target_of(workload)})
    [entry] = score(logs).entries.values()
    return entry


def stored(curve: Curve) -> list[float | None]:
    return [float(f"{x:.6g}") if math.isfinite(x) else None for x in curve.values]


def record(workload: str, contenders: Sequence[Contender], slots: Sequence[local.Slot]) -> None:
    algorithms = {}
    for each in contenders:
        plans = each.search(workload, {"target": None, "test_target": None})
        search = run_study(plans, slots)
        best = search.runs.index(search.chosen[0])
        seeds = run_study(each.reruns(plans[best], MORE_SEEDS), slots)
        tried, again = ([run.trial.curve for run in entry.runs] for entry in (search, seeds))
        algorithms[each.name] = {
            "batch_size": plans[0].settings.batch_size,
            "steps": max((x.steps for x in tried + again), key=len).astype(int).tolist(),
            "best": best,
            "trials": [
                {"hyperparameters": plan.hyperparameters, "values": stored(curve)}
                for plan, curve in zip(plans, tried, strict=True)
            ],
            "seeds": [*map(stored, again)],
        }
    results = {
        "format_version": references.FORMAT_VERSION,
        "workload": workload,
        "framework": plans[0].source.framework,
        "data_fingerprint": plans[0].store.fingerprint,
        "algorithms": algorithms,
    }
    # A curve or a point on one line.
    text = re.sub(
        r"[\[{][^\[\]{}]*[\]}]", lambda m: " ".join(m[0].split()), json.dumps(results, indent=1)
    )
    with replacing(references.FOLDER / f"{workload}.json") as file:
        file.write(f"{text}\n".encode())


def spread(runs: Sequence[Run]) -> tuple[float, float]:
    values = [run.best_value for run in runs]
    return statistics.mean(values), float(np.std(values, ddof=1))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


def print_tables(results: dict[str, Any]) -> None:
    problems = {name: Problem(target_of(name), "mini", V1_0.name, "generated") for name in results}
    trials = (references.as_trials(results[name], problems[name]) for name in results)
    board: Leaderboard = score(Logs([trial for each in trials for trial in each]))
    times, values, names = [], [], [name + references.SUFFIX for name in ALGORITHMS]
    for workload, found in results.items():
        target, seeds = target_of(workload), [board.entries[x, workload].runs for x in names]
        cells = []
        for algorithm, runs in zip(ALGORITHMS, seeds, strict=True):
            own = found["algorithms"][algorithm]
            budget = own["steps"][-1] * own["batch_size"]
            used = ["-" if run.hit is None else f"{100 * run.time / budget:.0f}" for run in runs]
            hits = [target.first_hit(np.array(x["values"], float)) for x in own["trials"]]
            cells.append(f"{', '.join(used)} ({len(hits) - hits.count(None)})")
        times.append([f"`{workload}`", *cells])
        spreads = [*map(spread, seeds)]
        (low, low_sd), *_, (high, high_sd) = sorted(spreads)
        cells = [f"{mean:.4g} ± {deviation:.1g}" for mean, deviation in spreads]
        values.append([f"`{workload}`", *cells, f"{(high - low) / max(low_sd, high_sd):.1f}"])
    judged = [[run.hit is not None for run in board.runs[name]] for name in names]
    times.append(["Hits", *(f"{sum(hits)} of {len(hits)}" for hits in judged)])
    times.append(["Score", *(f"{board.scores[name]:.2f}" for name in names)])
    print_table(["Workload", *ALGORITHMS], times)
    print_table(["Workload", *ALGORITHMS, "Gap"], values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workloads", default=",".join(V1_0.budgets))
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--experiment_dir", type=Path, default=Path("experiment_runs"))
    parser.add_argument("--tables", action="store_true", help="only print the stored results")
    args = parser.parse_args()
    workloads = args.workloads.split(",")
    if args.tables:
        results = {x: found for x in workloads if (found := references.read_results(x))}
        return print_tables(results) if results else parser.error("these have no results yet")
    template = Request(
        workloads[0], "", args.experiment_dir, ".references", "pytorch", rng_seed=0,
        num_tuning_trials=TRIALS_PER_STUDY, options=TrialOptions(save_checkpoints=False),
    )  # fmt: skip
    contenders = [Contender(template.changed(submission_path=x), workloads) for x in ALGORITHMS]
    slots = local.share_out(args.parallel, contenders[0].needs(workloads[0]).gpus)
    for workload in workloads:
        record(workload, contenders, slots)


if __name__ == "__main__":
    main()
