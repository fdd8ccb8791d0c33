"""Times every part of a run, for each workload and framework. Prints a table, and writes JSON.

    python benchmarks/speed.py [-w a,b] [-f jax] [--scale mini] [--tools] [--output speed.json]

Each cell has a process of its own. Results are added to the JSON file, so a GPU's can be gathered
in parts of one workload each. There the batch sizes are the official ones, and the loss is also
compared with the CPU's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from algoperf.backend import FRAMEWORKS, is_installed
from algoperf.files import write_json
from algoperf.workload.flavors import V1_0

HERE = Path(__file__).parent
AGREEMENT = 2e-3  # Of a GPU's loss with the CPU's.
COLUMNS = {
    "batch": "batch",
    "first_step_s": "start s",
    "compile_s": "compile s",
    "step_s": "step s",
    "plain_step_s": "plain step s",
    "matmul_share": "of matmul",
    "optimizer_s": "optimizer s",
    "rows_per_s": "rows/s in",
    "data_wait": "data wait",
    "eval_s": "eval s",
    "checkpoint_s": "checkpoint s",
    "peak_gb": "peak GB",
}


def measure(script: str, *flags: Any, **environment: str) -> dict[str, Any]:
    command = [sys.executable, str(HERE / script), *map(str, flags)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    if done.returncode:
        return {"error": f"exit code {done.returncode}"}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def time_cell(workload: str, framework: str, args: argparse.Namespace) -> dict[str, Any]:
    what = workload, framework, args.scale
    flags = ["--micro_batches", args.micro_batches, "--precision", args.precision]
    flags += ["--torch_compile"] * args.torch_compile
    measure("cell.py", *what, "data")  # Generating the data is no part of starting a run.
    found = measure("cell.py", *what, "times", "--started", time.time(), *flags)
    if args.plain:
        found |= measure("cell.py", *what, "plain", *flags)
    if found.get("device", "cpu") != "cpu":
        ours = measure("cell.py", *what, "loss")
        cpu = measure("cell.py", *what, "loss", CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
        if "error" in ours | cpu or not abs(ours["loss"] / cpu["loss"] - 1) < AGREEMENT:
            found["error"] = f"the loss is {ours} here, and {cpu} on the CPU"
    return found


def row(name: str, cells: list[Any]) -> str:
    return f"{name:<40}" + "".join(
        f"{x:>13.4g}" if isinstance(x, float) else f"{x:>13}" for x in cells
    )


def print_ratios(results: dict[str, Any]) -> None:
    """Of all that the file has, from earlier parts too."""
    steps = {name: found["step_s"] for name, found in results.items() if "step_s" in found}
    for name, seconds in steps.items():
        if " jax " in name and (other := steps.get(name.replace(" jax ", " pytorch "))):
            print(f"{name}: {seconds / other:.2f} times PyTorch's step")
    gains = [
        x["plain_step_s"] / x["step_s"]
        for x in results.values()
        if {"plain_step_s", "step_s"} <= {*x}
    ]
    if gains:
        print(f"Plain over tuned: {statistics.geometric_mean(gains):.2f} in {len(gains)} cells")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workloads", default=",".join(V1_0.budgets))
    parser.add_argument("-f", "--framework", choices=FRAMEWORKS)
    parser.add_argument("--scale", default="full", choices=["mini", "full"])
    parser.add_argument("--micro_batches", type=int, default=1, help="if a batch does not fit")
    parser.add_argument("--precision", default="float32", choices=["float32", "bf16"])
    parser.add_argument("--torch_compile", action="store_true", help="on a CPU too")
    parser.add_argument("--plain", action="store_true", help="also time a step without the tuning")
    parser.add_argument("--tools", action="store_true", help="also time prepare, score and report")
    parser.add_argument("--output", type=Path, default=Path("experiment_runs/speed.json"))
    args = parser.parse_args()
    results = json.loads(args.output.read_bytes()) if args.output.exists() else {}
    args.output.parent.mkdir(parents=True, exist_ok=True)
    failed = False

    print(row("", [*COLUMNS.values()]))
    for workload in filter(None, args.workloads.split(",")):
        for framework in [args.framework] if args.framework else filter(is_installed, FRAMEWORKS):
            name = f"{workload} {framework} {args.scale}" + " bf16" * (args.precision == "bf16")
            results[name] = found = time_cell(workload, framework, args)
            failed |= "error" in found
            print(
                row(name, [found.get(x, "") for x in COLUMNS]), found.get("error", ""), flush=True
            )
            write_json(args.output, results)
    print_ratios(results)
    for name in ("startup", "prepare", "score_and_report") if args.tools else ():
        results[name] = found = measure("measures.py", name)
        failed |= "error" in found
        print(f"{name:<40}", *(f"{k} {v}," for k, v in found.items() if k != "command"), flush=True)
        write_json(args.output, results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
