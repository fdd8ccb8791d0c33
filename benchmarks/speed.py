"""Times the parts of a run. Prints one JSON line.

python benchmarks/speed.py MEASURE [-w wmt] [-f jax] [--scale full] [--data_dir DIR]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import algoperf
from algoperf.data.store import open_store
from algoperf.data.threads import for_each_row
from algoperf.run.submission import find_source
from algoperf.run.submission import load as load_submission
from algoperf.workload.workload import Workload

HERE = Path(__file__).parent
IDLE_STEPS = 200_000


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def command(*arguments: Any) -> None:
    runner = [sys.executable, HERE.parent / "submission_runner.py", *arguments]
    subprocess.run(list(map(str, runner)), check=True, stdout=subprocess.DEVNULL)


def trial(args: argparse.Namespace, *flags: Any) -> dict[str, Any]:
    """Runs a trial with no evaluation, and returns its result."""
    with tempfile.TemporaryDirectory() as folder:
        data = ["--data_dir", args.data_dir] if args.data_dir else []
        what = ["-w", args.workload, "-f", args.framework, "--scale", args.scale, *data]
        command(*what, "--experiment_dir", folder, "--skip_evals", "--nosave_checkpoints", *flags)
        return dict(json.loads(next(Path(folder).rglob("result.json")).read_text()))


def load(args: argparse.Namespace) -> Workload:
    return algoperf.get_workload(args.workload, args.framework, args.scale)


def startup(args: argparse.Namespace) -> dict[str, float]:
    """`submission_runner.py --help`."""
    return {"help_s": statistics.median(seconds(lambda: command("--help")) for _ in range(9))}


def harness(args: argparse.Namespace) -> dict[str, float]:
    """What the clock charges a submission that does nothing."""
    flags = "--tuning_ruleset=self", f"--config.step_hint={IDLE_STEPS}", "-m", IDLE_STEPS
    result = trial(args, "-s", HERE / "idle_submission.py", *flags)
    return {"us_per_step": 1e6 * result["submission_seconds"] / result["global_step"]}


def pipeline(args: argparse.Namespace) -> dict[str, float]:
    """Training rows that reach the device."""
    workload, count = load(args), 0
    size = args.batch_size or workload.settings.batch_size
    queue = workload._build_input_queue(workload.backend.key(0), "train", args.data_dir, size)
    next(queue)
    start = time.perf_counter()
    while time.perf_counter() - start < 5:
        next(queue)
        count += size
    workload.backend.wait()
    return {"rows_per_s": count / (time.perf_counter() - start)}


def jpeg_floor(args: argparse.Namespace) -> dict[str, float]:
    """ImageNet: only decoding the training files, whole, on all cores."""
    from workloads.datasets.images.files import decode

    files = open_store(Path(args.data_dir)).ragged("train.files")
    count, stored = 4096, len(files.lengths())

    def decode_row(row: int) -> None:
        decode(files[row % stored].tobytes())

    return {"rows_per_s": count / seconds(lambda: for_each_row(decode_row, count, True))}


def step(args: argparse.Namespace) -> dict[str, float]:
    """A whole train step of `--algorithm`, averaged over `--steps` after a warm-up."""
    workload = load(args)
    backend, key = workload.backend, workload.backend.key(0)
    backend.configure(tf32=True, cold=True)
    source = load_submission(find_source(args.algorithm, args.framework))
    params, model_state = workload.init_model_fn(key)
    if not backend.on_cpu():
        workload.compile(params)
    state = source.init_optimizer_state(workload, params, model_state, None, key)
    size = args.batch_size or workload.settings.batch_size
    queue = workload._build_input_queue(key, "train", args.data_dir, size)

    def train(steps: int) -> None:
        nonlocal state, params, model_state
        for _ in range(steps):
            state, params, model_state = source.update_params(
                workload, params, model_state, next(queue), state, 1, key
            )
        backend.wait()

    first = seconds(lambda: train(1))
    train(2)
    return {"first_s": first, "step_s": seconds(lambda: train(args.steps)) / args.steps}


def beam_search(args: argparse.Namespace) -> dict[str, float]:
    """WMT: `--batch_size` sentences of 28 tokens, untrained, so all 255 steps."""
    from workloads.wmt.evaluation import Evaluator

    workload = load(args)
    params, _ = workload.init_model_fn(workload.backend.key(0))
    inputs = np.zeros((args.batch_size or 1, 32), np.int32)
    inputs[:, :28] = np.random.default_rng(0).integers(3, 1000, (len(inputs), 28))
    translate, found = Evaluator(workload).translate, []
    first, again = (seconds(lambda: found.append(translate(params, inputs))) for _ in range(2))
    return {"first_s": first, "again_s": again, "tokens": len(found[0][0])}


def main() -> None:
    measures = {f.__name__: f for f in (startup, harness, pipeline, jpeg_floor, step, beam_search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("-w", "--workload", default="wmt")
    parser.add_argument("-f", "--framework", default="jax")
    parser.add_argument("-s", "--algorithm", default="nadamw")
    parser.add_argument("--scale", default="full")
    parser.add_argument("--data_dir")
    parser.add_argument("--batch_size", type=int)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    figures = {name: float(f"{x:.4g}") for name, x in measures[args.measure](args).items()}
    print(json.dumps({"command": " ".join(sys.argv[1:]), **figures}))


if __name__ == "__main__":
    main()
