"""Studies on a real Slurm with one node."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cluster.conftest import need
from tests.support import Outcome, repeatable

pytestmark = pytest.mark.slow
# Shampoo, slowed down while a file exists, so that a trial is sure to be caught in the middle.
SUBMISSION = """
import time
from pathlib import Path

from reference_algorithms.paper_baselines.shampoo.pytorch.submission import *

take_step = update_params


def update_params(**arguments):
    time.sleep(Path(__file__).with_name("slow").exists() * 1.0)
    return take_step(**arguments)
"""


def wait_until(condition, seconds=300):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.5)


@pytest.fixture
def slurm(enter, tmp_path, monkeypatch):
    """Returns a function that runs a command on the cluster's node."""
    need("munged", "slurmctld", "slurmd")
    folder = tmp_path / "s"
    (tmp_path / "hosts").write_text("127.0.0.1 localhost nodea\n")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def call(*command, code=0):
        line = shlex.join(map(str, command))
        done = subprocess.run([enter, "nodea", line], capture_output=True, text=True, timeout=600)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done.stdout + done.stderr

    script = Path(__file__).with_name("slurm.sh")
    with subprocess.Popen([enter, "nodea", script, folder], stderr=subprocess.DEVNULL) as daemons:
        try:
            wait_until((folder / "slurmd.pid").exists, 60)
            wait_until(lambda: "idle" in call("sinfo", code=None), 60)
            yield call
        finally:
            daemons.terminate()


@pytest.fixture
def study(slurm, tmp_path):
    (tmp_path / "mine.py").write_text(SUBMISSION)
    (tmp_path / "tuning_search_space.json").write_text(
        '{"learning_rate": {"min": 1e-4, "max": 1e-2, "scaling": "log"}}'
    )
    sizes = "--config.step_hint=200 --config.eval_period=50 --config.target=0.85 --rng_seed=1"
    where = "--experiment_dir", tmp_path / "runs", "-s", tmp_path / "mine.py", "-w", "mnist"
    command = sys.executable, "-m", "algoperf", "study", *where, *sizes.split()
    return lambda *more, **options: slurm(*command, *more, **options)


def test_a_study_survives_requeues(slurm, study, tmp_path):
    shape, runs = ("--studies=2", "--num_tuning_trials=2"), tmp_path / "runs"
    first = runs / "mine/study_0/mnist_pytorch/trial_1"
    study(*shape, "--slurm", "--sbatch_options=--partition=nowhere", code=2)

    (tmp_path / "slow").touch()
    assert "4 trials submitted" in study(*shape, "--slurm", "--sbatch_options=--hold")
    assert "0 trials submitted" in study(*shape, "--slurm")
    job, log = (first.parent / ".trial_1.job").read_text(), first / "output.log"
    slurm("scontrol", "release", job)

    wait_until(lambda: log.exists() and "step 1 " in log.read_text())
    assert "1 running (>), 3 queued (q)" in study(*shape, "--status")
    slurm("scontrol", "requeue", job)
    wait_until(lambda: "resumed at step" in log.read_text())
    assert "interrupted after" in log.read_text()
    (tmp_path / "slow").unlink()
    slurm("scontrol", "release", job.partition("_")[0], code=None)
    wait_until(lambda: not slurm("squeue", "--noheader"))

    status = study(*shape, "--status")
    assert not {"interrupted", "failed", "started", "queued"} & set(status.split()), status
    study(*shape, "-e", "local")
    for number in (0, 1):
        on_slurm, local = (
            Outcome(0, "", "", runs / e / f"study_{number}") for e in ("mine", "local")
        )
        assert repeatable(on_slurm) == repeatable(local)
    # The official scorer takes every name at these levels for a folder of logs.
    assert sorted(str(path.relative_to(runs)) for path in runs.glob("mine/*/*")) == [
        f"mine/study_{number}/mnist_pytorch" for number in (0, 1)
    ]
    assert len(list(runs.glob("mine/*/*/trial_*/eval_measurements.csv"))) == 4


def test_a_trial_of_several_tasks_outlasts_the_time_limit(slurm, study, tmp_path):
    (tmp_path / "slow").touch()
    # Slurm may send the signal up to a minute early.
    options = "--sbatch_options=--ntasks=2 --time=3 --signal=USR1@100"
    study("--studies=1", "--num_tuning_trials=1", "--config.target=none", "--slurm", options)
    log = tmp_path / "runs/mine/study_0/mnist_pytorch/trial_1/output.log"
    wait_until(lambda: log.exists() and "interrupted after" in log.read_text())
    (tmp_path / "slow").unlink()
    wait_until(lambda: not slurm("squeue", "--noheader"))
    outcome = Outcome(0, "", "", tmp_path / "runs/mine/study_0")
    assert outcome.json("meta_data_1.json")["process_count"] == 2
    assert outcome.column("global_step") == [1, 50, 100, 150, 200]


def test_srun_starts_the_ranks_of_a_run(slurm, tmp_path, framework):
    flags = f"run -w mnist -s nadamw -f {framework} -m 3 -e e --experiment_dir {tmp_path}"
    slurm("srun", "--ntasks=2", sys.executable, "-m", "algoperf", *flags.split())
    outcome = Outcome(0, "", "", tmp_path / "e")
    assert outcome.json("meta_data_0.json")["process_count"] == 2
    assert outcome.column("global_step") == [1, 3]
