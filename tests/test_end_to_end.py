"""Whole runs, as a user types them."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from algoperf.run.algorithms import shipped_algorithms
from algoperf.workload.registry import MODULES, all_definitions
from tests.support import ROOT, python, shared


def test_the_example_submission_trains(run):
    outcome = run(
        ROOT / "submissions/sgd/submission.py",
        "--config.step_hint=40",
        "--skip_evals",
        framework="jax",
    )
    losses = [float(row["loss"]) for row in outcome.rows("measurements.csv") if row["loss"]]
    assert losses[-1] < losses[0] - 0.3


@pytest.mark.slow
@pytest.mark.parametrize("workload", sorted(set(MODULES) - {"mnist"}))
def test_shampoo_reaches_the_mini_target_and_a_small_rate_does_not(workload, framework, tmp_path):
    def status(name, *more):
        flags = "-w", workload, "-s", "shampoo", "-f", framework, "--rng_seed=0", "-e", name
        python(ROOT / "submission_runner.py", *flags, *more, cwd=tmp_path)
        return json.loads(next(tmp_path.glob(f"*/{name}/*/*/result.json")).read_text())["status"]

    rate = shipped_algorithms()["shampoo"].default_point(1600)["learning_rate"]
    (tmp_path / "small.json").write_text(json.dumps([{"learning_rate": rate / 30}]))
    # A target is a tuned point's median, so a good default misses with a seed now and then.
    assert "reached" in (status(f"seed_{seed}", f"--rng_seed={seed}") for seed in (0, 1))
    assert status("small", "-t", "small.json") == "missed"


@pytest.mark.slow
def test_mnists_target_is_reached_by_the_point_that_set_it(framework, tmp_path):
    """That target rewards regularisation, of which Shampoo's default has too little."""
    flags = "-w", "mnist", "-f", framework, "--experiment_dir", tmp_path
    done = python(ROOT / "benchmarks/check_targets.py", *flags)
    assert re.search("Hits: [123] of 3; with the small rate 0 of 1", done.stdout), done.stdout


@pytest.mark.slow
def test_a_wheel_holds_all_that_a_run_needs(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "experiment_runs", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    pip = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site"
    subprocess.run([*pip, source], check=True)
    flags = "run", "-w", "wmt", "-s", "shampoo", "--num_tuning_trials=2", "-m", 1, "--skip_evals"
    where = python("-c", "import workloads; print(workloads)", cwd=tmp_path / "site").stdout
    assert str(tmp_path / "site") in where
    assert python("-m", "algoperf", *flags, cwd=tmp_path / "site").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", [definition.name for definition in all_definitions()])
def test_parity_with_the_official_models(name):
    done = python(shared("parity/check.py"), name)
    assert done.returncode == 0, done.stdout
