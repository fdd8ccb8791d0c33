"""Prints a workload's provisional mini targets, for its definition.

NAdamW's default point is run at each learning rate, on a schedule that spans a share of the step
hint. The targets are the final validation and test metrics of the best run.

    python benchmarks/provisional_targets.py WORKLOAD... [--rates R...] [--share S]
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import resolve


def final_metrics(name: str, framework: str, rate: float, share: float) -> tuple[float, float]:
    definition = get_definition(name)
    steps = int(share * resolve(definition, "mini", V1_0).step_hint)
    with tempfile.TemporaryDirectory() as folder:
        space = Path(folder, "space.json")
        space.write_text(json.dumps([{"learning_rate": rate}]))
        flags = f"-w {name} -s nadamw -f {framework} --rng_seed=0 --nosave_checkpoints"
        flags += f" --config.step_hint={steps} --config.eval_period={steps} --config.target=none"
        paths = ["-t", str(space), "--experiment_dir", folder]
        command = [sys.executable, "-m", "algoperf", "run", *flags.split(), *paths]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with next(Path(folder).rglob("eval_measurements.csv")).open() as file:
            *_, last = csv.DictReader(file)
    return float(last[f"validation/{definition.metric}"]), float(last[f"test/{definition.metric}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("-f", "--framework", default="pytorch")
    parser.add_argument("--rates", nargs="+", type=float, default=[0.00175])
    parser.add_argument("--share", type=float, default=0.75)
    args = parser.parse_args()
    for name in args.workloads:
        runs = {rate: final_metrics(name, args.framework, rate, args.share) for rate in args.rates}
        best = (max if get_definition(name).higher_is_better else min)(runs.values())
        print(json.dumps({"workload": name, "targets": best, "by_rate": runs}), flush=True)


if __name__ == "__main__":
    main()
