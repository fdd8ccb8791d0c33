"""`algoperf study` on this machine."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from algoperf.errors import InputError
from algoperf.run import launch
from algoperf.tuning import local, locks, overview, slurm
from algoperf.tuning import study as studies
from tests.support import TINY_FLAGS

FIVE_POINTS = json.dumps([{"hit": step} for step in (15, 99, 5, 10, 99)])


@pytest.fixture
def in_process(monkeypatch):
    """Leaves out the fresh processes, which are most of the time."""
    for module in (studies, overview):
        monkeypatch.setattr(module, "in_fresh_process", lambda function, *args: function(*args))
    monkeypatch.setattr(local._Pool, "_in_a_slot", lambda _, plan: launch.on_this_node(plan))


@pytest.fixture
def study(cli, tmp_path):
    return lambda *flags: cli(
        "study", "--experiment_dir", tmp_path / "runs", "-f", "pytorch", *flags
    )


@pytest.fixture
def scripted(study, submit, stage, data_dir, in_process):
    """A study whose trials meet the target at the step that their point names."""
    path = submit("""
        import stage

        def init_optimizer_state(workload, params, state, point, rng):
            stage.seen.append(point.hit)
            stage.bleu = lambda step: (99.0 * (step >= point.hit), 0.0)
    """)
    path.with_name("tuning_search_space.json").write_text(FIVE_POINTS)
    sizes = "--config.step_hint=20", "--config.eval_period=5", "--config.target=10", *TINY_FLAGS
    return lambda *more: study("-s", path, "-w", "wmt", "--data_dir", data_dir, *sizes, *more)


def stored(folder, name="result.json"):
    paths = sorted(folder.glob(f"study_*/*/trial_*/{name}"))
    return [json.loads(path.read_text()) for path in paths]


@pytest.mark.parametrize(
    ("flags", "count", "hours"),
    [
        ([], 135, 15 * 265_883 / 3600),
        (["--tuning_ruleset=self"], 27, 3 * 1.5 * 265_883 / 3600),
        (["--qualification"], 15, 5 * (8_915 + 11_303 + 16_114) / 3600),
        (["--flavor=v0.5"], 14 * 25, None),
        (["-w", "wmt, ogbg,wmt", "--studies=2", "--num_tuning_trials=3"], 12, None),
    ],
)
def test_a_dry_run_lists_what_the_rules_ask_for(
    study, in_process, monkeypatch, tmp_path, flags, count, hours
):
    monkeypatch.setattr(overview, "_count_params", lambda _, models: dict.fromkeys(models, 10**9))
    lines = study("-s", "nadamw", "--scale=full", "--dry_run", *flags).out.splitlines()
    assert len({line.split()[0] for line in lines if "/trial_" in line}) == count
    (total,) = (line.replace(",", "").split() for line in lines if line.startswith("all "))
    assert (int(total[1]), float(total[3])) == (count, count * 2 * 12)
    assert hours is None or float(total[2]) == pytest.approx(hours, abs=0.1)
    assert not (tmp_path / "runs").exists()


def test_parameters_are_counted_without_building_the_model(framework):
    from workloads.mnist.config import Config

    counts = overview._count_params(framework, {"mnist": ("workloads.mnist", Config())})
    assert counts == {"mnist": 784 * 128 + 128 + 128 * 10 + 10}


def test_running_it_again_finishes_what_is_missing(scripted, stage, tmp_path):
    folder = tmp_path / "runs" / "mine"
    assert "15 not started" in scripted("--status").out and not folder.exists()
    assert scripted("--studies=1", "-m", 7, "--rng_seed=5").code == 0
    planned = scripted("--dry_run").out
    stage.seen.clear()
    with locks.holding(folder / "study_0/wmt_pytorch/trial_2"):
        partly = scripted()
    assert partly.code == 1 and "R>RRm 5 steps" in partly.out
    assert len(stage.seen) == 13  # One was finished, and one is running elsewhere.
    assert "9 reached (R), 6 missed (m)" in scripted().out and len(stage.seen) == 14

    records = stored(folder, "meta_data_0.json")
    assert {record["rng_seed"] for record in records} == {5}
    assert len(seeds := {record["trial_seed"] for record in records}) == 15
    assert sum(f"seed {seed} " in planned for seed in seeds) == 14
    assert len(list(folder.glob("study_2/*/trial_5/checkpoint_*"))) == 2
    scripted("--rng_seed=6").assert_refused("rng_seed")


def test_stopping_beaten_trials_leaves_the_score(scripted, cli, tmp_path):
    scripted("-e", "whole", "--studies=1")
    assert "RbRbb 5 steps" in scripted("-e", "short", "--studies=1", "--stop_when_beaten").out
    steps = [
        [each["global_step"] for each in stored(tmp_path / "runs" / e)] for e in ("whole", "short")
    ]
    assert steps == [[15, 20, 5, 10, 20], [15, 16, 5, 6, 6]]
    folders = "--submission_directory", tmp_path / "runs", "--output_dir", tmp_path / "scores"
    assert cli("score", *folders).code == 0
    _, short, whole = (tmp_path / "scores/time_to_targets.csv").read_text().splitlines()
    assert short.removeprefix("short") == whole.removeprefix("whole")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-w", "wmt,ogb"], ["'ogb'", "ogbg"]),
        (["-w", "wmt", "--qualification"], ["--qualification"]),
        (["--data_dir=nowhere"], ["nowhere/criteo", "algoperf prepare"]),
        (["--sbatch_options=--time=1"], ["--slurm"]),
        (["-e", "../up"], ["--experiment_name"]),
        (["--flavor=v0.6", "-w", "finewebedu_lm"], ["--flavor v1.0"]),
    ],
)
def test_bad_input_is_refused_before_any_trial(study, tmp_path, flags, words):
    study("-s", "nadamw", *flags).assert_refused(*words)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("text", ["-p gpu", "--time 5", "--array=1-9", "'--comment=a\nrm x'", "'"])
def test_sbatch_options_stay_options(monkeypatch, text):
    monkeypatch.setattr(slurm.shutil, "which", str)
    assert slurm.parse_options("--time=5 --exclusive --partition=a,b")["partition"] == "a,b"
    with pytest.raises(InputError, match="--sbatch_options"):
        slurm.parse_options(text)


def test_trials_at_once_get_equal_shares_of_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    assert [slot.gpus for slot in local.share_out(2, 4)] == [["4", "5"], ["6", "7"]]
    with pytest.raises(InputError, match="4 GPUs"):
        local.share_out(3, 4)


def test_trials_run_at_once_in_processes_of_their_own_and_save_on_a_signal(submit, tmp_path):
    path = submit("""
        import os, time
        from pathlib import Path

        def update_params(current_param_container, hyperparameters, **others):
            Path(__file__).with_name(f"pid_{os.getpid()}").touch()
            if hyperparameters.dies:
                os._exit(9)
            time.sleep(0.1)
            return None, current_param_container, None
    """)
    points = [{"dies": dies} for dies in (True, False, False, False)]
    path.with_name("tuning_search_space.json").write_text(json.dumps(points))
    flags = f"study -s {path} -f pytorch -w mnist --studies=1 --num_tuning_trials=4 --parallel=2"
    command = [sys.executable, "-m", "algoperf", *flags.split(), f"--experiment_dir={tmp_path}"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as study:
        while len(list(path.parent.glob("pid_*"))) < 3 and study.poll() is None:
            time.sleep(0.1)
        study.send_signal(signal.SIGTERM)
        said = study.communicate(timeout=120)[0]
    assert study.returncode == 1 and "Fii." in said and "ended with code 9" in said
    assert "budget" in (tmp_path / "mine/study_0/mnist_pytorch/trial_2/output.log").read_text()
