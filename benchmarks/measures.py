"""Single measures, beside those of `speed.py`. Prints one JSON line.

python benchmarks/measures.py MEASURE [-w wmt] [-f jax] [--scale full] [--data_dir DIR]
"""

import argparse
import gzip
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
import psutil

import algoperf
from algoperf.data.store import open_store
from algoperf.data.threads import for_each_row
from algoperf.workload.workload import Workload
from workloads.datasets.criteo import generate as criteo

HERE = Path(__file__).parent
IDLE_STEPS = 200_000


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def command(*arguments: Any) -> None:
    runner = [sys.executable, "-m", "algoperf", *arguments]
    subprocess.run(list(map(str, runner)), check=True, stdout=subprocess.DEVNULL)


def trial(args: argparse.Namespace, *flags: Any) -> dict[str, Any]:
    """Runs a trial with no evaluation, and returns its result."""
    with tempfile.TemporaryDirectory() as folder:
        data = ["--data_dir", args.data_dir] if args.data_dir else []
        what = ["-w", args.workload, "-f", args.framework, "--scale", args.scale, *data]
        command(
            "run", *what, "--experiment_dir", folder, "--skip_evals", "--nosave_checkpoints", *flags
        )
        return dict(json.loads(next(Path(folder).rglob("result.json")).read_text()))


def load(args: argparse.Namespace) -> Workload:
    return algoperf.get_workload(args.workload, args.framework, args.scale)


def startup(args: argparse.Namespace) -> dict[str, float]:
    """`algoperf run --help`."""
    return {
        "help_s": statistics.median(seconds(lambda: command("run", "--help")) for _ in range(9))
    }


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


def prepare(args: argparse.Namespace) -> dict[str, float]:
    """Criteo: the built-in days, repeated `--copies` times and gzipped."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder), Path(folder, "prepared")
        criteo.generate(source, "mini")
        for day in list(source.iterdir()):
            day.with_suffix(".gz").write_bytes(gzip.compress(day.read_bytes(), 6) * args.copies)
            day.unlink()
        flags = "prepare", "criteo1tb", "--source", source, "--data_dir", output
        start = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, "-m", "algoperf", *map(str, flags)], stdout=subprocess.DEVNULL
        )
        peak = 0
        while process.poll() is None:  # A child's own record would include this process's peak.
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        spent, rows = time.perf_counter() - start, sum(open_store(output).examples.values())
    return {"rows": rows, "seconds": spent, "peak_mb": peak / 1e6}


def score_and_report(args: argparse.Namespace) -> dict[str, float]:
    """One mini trial. `scoring.py` times whole leaderboards."""
    with tempfile.TemporaryDirectory() as folder:
        logs, output = Path(folder, "logs"), ["--output_dir", Path(folder, "output")]
        command("run", "-w", "mnist", "-s", "nadamw", "--experiment_dir", logs)
        return {
            "score_s": seconds(lambda: command("score", "--submission_directory", logs, *output)),
            "report_s": seconds(lambda: command("report", logs, *output)),
        }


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
    every = startup, harness, pipeline, jpeg_floor, prepare, score_and_report, beam_search
    measures = {function.__name__: function for function in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("-w", "--workload", default="wmt")
    parser.add_argument("-f", "--framework", default="jax")
    parser.add_argument("--scale", default="full")
    parser.add_argument("--data_dir")
    parser.add_argument("--batch_size", type=int)
    parser.add_argument("--copies", type=int, default=10)
    args = parser.parse_args()
    figures = {name: float(f"{x:.4g}") for name, x in measures[args.measure](args).items()}
    print(json.dumps({"command": " ".join(sys.argv[1:]), **figures}))


if __name__ == "__main__":
    main()
