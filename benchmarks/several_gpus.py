"""Accepts algoperf on a machine with 2, 4 or 8 GPUs. It stops at the first check that fails.

usage: python benchmarks/several_gpus.py FOLDER [--ogbg DATA_DIR] [--rehearse] [-f FRAMEWORK]

`--ogbg` adds full OGBG, trained to its official target; that takes hours. `--rehearse` runs the
other checks on two CPU processes, which tests this script and no GPU.
"""

import argparse
import csv
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

# Shampoo, whose state is shared out among the devices. It notes how the first step was placed.
SUBMISSION = """
import json
from pathlib import Path

from reference_algorithms.paper_baselines.shampoo.{framework}.submission import *

take_step = update_params


def placement(workload, targets):
    if workload.framework == "jax":
        shard = targets.addressable_shards[0]
        return dict(rows=len(shard.data), engine=shard.device.platform)
    import torch

    ranks = torch.distributed
    return dict(rows=len(targets), engine=ranks.get_backend() if ranks.is_initialized() else None)


def update_params(workload, batch, global_step, **others):
    if global_step == 0 and workload.metrics_logger:
        found = placement(workload, batch["targets"])
        Path(__file__).with_name("placement.json").write_text(json.dumps(found))
    return take_step(workload=workload, batch=batch, global_step=global_step, **others)
"""
ALGOPERF = [sys.executable, "-m", "algoperf"]
# WMT has a beam search on each rank, the ViT has mixup between ranks, and OGBG has packed graphs.
WORKLOADS = ("wmt", "imagenet_vit", "ogbg")
STEPS, PERIOD = 60, 20
TOLERANCE = 5e-3  # GPUs add in no fixed order, and training magnifies that.


def check(holds: bool, claim: str) -> None:
    print(f"{'ok  ' if holds else 'FAIL'}  {claim}", flush=True)
    if not holds:
        raise SystemExit(1)


class Runs:
    def __init__(self, folder: Path, framework: str, workload: str, rehearses: bool) -> None:
        self.name = f"{workload}_{framework}"
        self.framework, self.rehearses = framework, rehearses
        shutil.rmtree(own := folder / "checks" / self.name, ignore_errors=True)
        own.mkdir(parents=True)
        self.own = own
        (own / "submission.py").write_text(SUBMISSION.format(framework=framework))
        (own / "tuning_search_space.json").write_text('[{"dropout_rate": 0.0}]')
        settings = f"step_hint={STEPS} eval_period={PERIOD} eval_examples=100 target=none"
        self._command = [
            *(*ALGOPERF, "run", "-w", workload, "-f", framework, "-s", f"{own}/submission.py"),
            *(f"--experiment_dir={own}", "--rng_seed=0", "--resume_last_run"),
            "--flavor=v0.6",  # Matrix products in float32.
            *(f"--config.{each}" for each in settings.split()),
        ]

    def start(self, name: str) -> subprocess.Popen[bytes]:
        environment, command = dict(os.environ), [*self._command, "-e", name]
        first_gpu = environment.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        if self.rehearses:
            environment["CUDA_VISIBLE_DEVICES"] = ""
            command.append(f"--processes={1 if name == 'one' else 2}")
        elif name == "one":
            environment["CUDA_VISIBLE_DEVICES"] = first_gpu
        with (self.own / f"{name}.log").open("ab") as log:
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def finish(self, name: str) -> list[float]:
        """Returns the validation loss at each evaluation."""
        check(self.start(name).wait() == 0, f"{self.name}: ran; see {self.own / name}.log")
        with (self.trial(name) / "eval_measurements.csv").open(newline="") as file:
            return [float(row["validation/loss"]) for row in csv.DictReader(file)]

    def trial(self, name: str) -> Path:
        return self.own / name / self.name / "trial_1"


def read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def agree(ours: list[float], theirs: list[float]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(math.isclose(*x, rel_tol=TOLERANCE) for x in pairs)


def check_short_runs(runs: Runs) -> None:
    on_one, on_all = runs.finish("one"), runs.finish("all")
    devices = read(runs.trial("all") / "meta_data_0.json")["device_count"]
    size, placed = (
        read(runs.trial("all") / "result.json")["batch_size"],
        runs.own / "placement.json",
    )
    rows, engine = read(placed).values()
    engines = {"jax": ("gpu", "cpu"), "pytorch": ("nccl", "gloo")}[runs.framework]
    check(devices > 1 and engine == engines[runs.rehearses], f"{devices} devices on {engine}")
    # A pack of graphs has a row for its padding.
    check(rows - size // devices in (0, 1), f"each device has {rows} of a batch's {size} rows")
    check(agree(on_all, on_one), f"losses as on one device: {on_all[-1]:.5f}, {on_one[-1]:.5f}")

    victim, saved = runs.start("killed"), runs.trial("killed") / f"checkpoint_{PERIOD}"
    while victim.poll() is None and not saved.exists():
        time.sleep(0.001)
    victim.kill()
    victim.wait()
    resumed = runs.finish("killed")
    check(
        (runs.trial("killed") / "meta_data_1.json").exists(), "killed before its end, and resumed"
    )
    check(agree(resumed, on_all), f"losses as unbroken: {resumed[-1]:.5f}, {on_all[-1]:.5f}")


def check_ogbg(folder: Path, framework: str, data_dir: Path) -> None:
    """One study of the baseline's five points, as the qualification set has it. It resumes."""
    flags = f"study -s qualification -w ogbg -f {framework} --studies=1 --stop_when_beaten".split()
    where = f"--data_dir={data_dir}", f"--experiment_dir={folder}", "--experiment_name=ogbg"
    check(subprocess.call([*ALGOPERF, *flags, *where]) == 0, f"ogbg_{framework}: the study ran")
    results = [*map(read, folder.glob(f"ogbg/study_0/ogbg_{framework}/trial_*/result.json"))]
    kinds = {(each["scale"], each["data_origin"]) for each in results}
    check(kinds == {("full", "official")}, "at full scale on the official data")
    times = [each["seconds_to_target"] for each in results if each["status"] == "reached"]
    check(
        bool(times), f"target {results[0]['target']} met in {min(times, default=math.inf):,.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ogbg", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("-f", "--framework", choices=["jax", "pytorch"])
    given = parser.parse_args()
    for framework in [given.framework] if given.framework else ["pytorch", "jax"]:
        for workload in ["mnist"] if given.rehearse else WORKLOADS:
            check_short_runs(Runs(given.folder.absolute(), framework, workload, given.rehearse))
        if given.ogbg:
            check_ogbg(given.folder, framework, given.ogbg)
    print("All passed." if given.ogbg else "All passed, but full OGBG was not run: see --ogbg.")


if __name__ == "__main__":
    main()
