"""Checks that the mini targets are within reach, and only with a fair learning rate.

    python benchmarks/check_targets.py [-w a,b] [-f jax] [--parallel N]

The point that set a target runs over the whole budget with 3 fresh seeds, and once with a rate 30
times too small. Run it again to finish what is missing. It exits with 1 if the targets fail.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from algoperf.backend import FRAMEWORKS, is_installed
from algoperf.run.plan import TrialOptions
from algoperf.run.result import Result
from algoperf.tuning import local
from algoperf.tuning.contender import Contender, run_to_the_end
from algoperf.tuning.request import Request
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import MINI_TARGETS

SEEDS, TOO_SMALL, LEAST_HIT_RATE = 3, 30, 0.8


def steps_to_target(
    args: argparse.Namespace, workload: str, framework: str, entry: dict[str, Any]
) -> Sequence[int | None]:
    """Of the fresh seeds, and last of the small rate."""
    point = entry["hyperparameters"]
    points = [point] * SEEDS + [point | {"learning_rate": point["learning_rate"] / TOO_SMALL}]
    request = Request(
        workload, entry["algorithm"], args.experiment_dir, ".check_targets", framework,
        rng_seed=entry["rng_seed"] + 1, num_tuning_trials=len(points), points=points,
        options=TrialOptions(save_checkpoints=False),
    )  # fmt: skip
    contender = Contender(request, [workload])
    plans = contender.search(workload, {})
    run_to_the_end(plans, local.share_out(args.parallel, contender.needs(workload).gpus))
    return [found.steps_to_target for plan in plans if (found := Result.read(plan.folder))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workloads", default=",".join(V1_0.budgets))
    parser.add_argument("-f", "--framework", choices=FRAMEWORKS)
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--experiment_dir", type=Path, default=Path("experiment_runs"))
    args = parser.parse_args()
    entries = json.loads(MINI_TARGETS.read_bytes())["workloads"]
    found = {
        (workload, framework): steps_to_target(args, workload, framework, entries[workload])
        for workload in args.workloads.split(",")
        for framework in ([args.framework] if args.framework else filter(is_installed, FRAMEWORKS))
    }
    for (workload, framework), (*fresh, small) in found.items():
        print(f"{workload} {framework}: steps to target {fresh}; with the small rate {small}")
    hits = [SEEDS - steps[:SEEDS].count(None) for steps in found.values()]
    too_easy = sum(steps[-1] is not None for steps in found.values())
    print(
        f"Hits: {sum(hits)} of {SEEDS * len(hits)}; with the small rate {too_easy} of {len(hits)}"
    )
    return int(sum(hits) < LEAST_HIT_RATE * SEEDS * len(hits) or not all(hits) or too_easy > 0)


if __name__ == "__main__":
    sys.exit(main())
