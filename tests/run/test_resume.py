"""Interruptions: what brings on a checkpoint, what a resume is charged, and what it refuses."""

import errno
import json
import os
import pickle
import shutil
import signal
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

from algoperf.backend import load_backend
from algoperf.errors import InputError
from algoperf.run import checkpoint
from algoperf.run.clock import Clock
from algoperf.tuning import locks
from tests.support import repeatable, write_corpus

SHORT = ["--config.step_hint=12", "--config.eval_period=4"]
STEPS = """
    import signal, stage

    def update_params(current_param_container, workload, global_step, **others):
        stage.now += 1
        stage.seen.append(global_step)
        workload.metrics_logger.append_scalar_metrics({"loss": 1.0}, global_step)
        stage.at_step(global_step)
        return None, current_param_container, None
"""


class Killed(BaseException):
    """Nothing in the harness catches it, so nothing is saved or recorded."""


def at(step, action):
    return lambda now: now == step and action()


def die():
    raise Killed


@pytest.fixture
def steps(submit, stage):
    stage.at_step = lambda step: None
    return submit(STEPS)


def killed(run, path, stage, step, *flags):
    stage.at_step = at(step, die)
    with pytest.raises(Killed):
        run(path, *flags)
    stage.at_step, stage.seen = lambda step: None, []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_saves_at_the_next_step(run, steps, stage, number):
    stage.at_step = at(5, lambda: signal.raise_signal(number))
    outcome = run(steps, *SHORT)
    assert (outcome.code, outcome.result["status"]) == (1, "interrupted")
    assert run(steps, *SHORT, "--resume_last_run").result["submission_seconds"] == 12
    assert stage.seen == list(range(12))


def test_redone_work_is_neither_charged_nor_logged_twice(run, steps, stage):
    unbroken = run(steps, *SHORT, name="unbroken")
    killed(run, steps, stage, 6, *SHORT)
    stage.now += 1e6
    resumed = run(steps, *SHORT, "--resume_last_run")
    assert stage.seen == list(range(4, 12))
    assert resumed.column("total_duration") == resumed.column("score") == [1, 4, 8, 12]
    assert repeatable(resumed) == repeatable(unbroken)


def test_compiling_again_is_free_up_to_what_was_charged_for_it():
    spent = {"all": 0.0, "compiling": 0.0}
    clock = Clock(lambda: None, lambda: spent["compiling"], lambda: spent["all"])
    clock.resume(charged=100, compiling=30)
    clock.start()
    spent.update(all=21, compiling=20)
    assert clock.seconds == 101
    with clock.paused():
        assert (clock.seconds, clock.compiling) == (101, 30)
    spent.update(all=37, compiling=35)
    clock.stop()
    assert (clock.seconds, clock.compiling) == (107, 35)


def test_wall_time_brings_on_checkpoints_which_do_not_pile_up(run, steps, stage, tmp_path):
    flags = "--config.step_hint=40", "--config.eval_period=21", "--checkpoint_every=5"
    killed(run, steps, stage, 19, *flags)
    assert checkpoint.steps(tmp_path / "runs/e/wmt_pytorch/trial_1") == [16, 11, 1]
    outcome = run(steps, *flags, "--resume_last_run")
    assert stage.seen[0] == 16
    # Step 21 is saved for its time, and then again with its evaluation.
    with np.load(outcome.trial() / "checkpoint_21") as arrays:
        assert b'["evaluated_step", 21]' in arrays["header"].tobytes()


@pytest.mark.parametrize("log", ["measurements.csv", "eval_measurements.csv"])
def test_a_row_that_a_kill_tore_costs_no_other(run, steps, stage, tmp_path, log):
    unbroken = run(steps, *SHORT, name="unbroken")
    killed(run, steps, stage, 6, *SHORT)
    with (tmp_path / "runs/e/wmt_pytorch/trial_1" / log).open("ab") as file:
        file.write(b'8,0.5,"half a ce\xc3')
    assert repeatable(run(steps, *SHORT, "--resume_last_run")) == repeatable(unbroken)


def test_a_full_disk_is_named_and_costs_no_checkpoint(run, steps, stage, monkeypatch):
    def no_room(file, *arrays, **named):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    flags = *SHORT, "--nosave_intermediate_checkpoints"
    with monkeypatch.context() as patch:
        stage.at_step = at(5, lambda: patch.setattr(np, "savez", no_room))
        outcome = run(steps, *flags)
    assert (outcome.code, outcome.result["status"]) == (1, "failed")
    assert "the disk is full" in outcome.out and "checkpoint_8" in outcome.out
    assert "Traceback" not in outcome.err and not list(outcome.trial().glob(".*"))
    stage.at_step = lambda step: None
    assert "resumed at step 4" in run(steps, *flags, "--resume_last_run").out


def test_a_running_trial_is_locked(run, steps, stage):
    folder, seen = run(steps, *SHORT, "-m", 2).trial(), []
    with locks.holding(folder):
        for flag in ("--resume_last_run", "--overwrite"):
            run(steps, *SHORT, flag).assert_refused("trial_1 is being run by another process")
    stage.at_step = lambda step: seen.append(locks.is_running(folder))
    assert "resumed at step 2" in run(steps, *SHORT, "--resume_last_run").out
    assert all(seen) and not locks.is_running(folder)


def test_the_stored_seed_is_reused_and_another_space_refused(cli, run, run_flags, steps, tmp_path):
    outcome = run(steps, *SHORT, "-m", 2, "--rng_seed=77")
    flags = run_flags(steps, *SHORT, "--resume_last_run", "-m", 3)
    flags.remove("--rng_seed=1")
    assert cli(*flags).code == 0 and outcome.json("meta_data_1.json")["rng_seed"] == 77
    (tmp_path / "other.json").write_text('[{"rate": 1}]')
    cli(*flags, "-t", tmp_path / "other.json").assert_refused("hyperparameters")
    cli(*flags, "--data_dir", other_data(cli, tmp_path)).assert_refused("data_fingerprint")


def other_data(cli, folder):
    flags = "--source", write_corpus(folder / "raw", train=290), "--data_dir", folder / "other"
    cli("prepare", "wmt", *flags, "--scale=mini", "--config.model.vocab_size=128")
    return folder / "other"


def test_files_that_the_submission_imports_are_copied_and_compared(run, submit, stage):
    path = submit("from . import rates")
    path.with_name("rates.py").write_text("RATE = 1")
    outcome = run(path, *SHORT, "-m", 2)
    assert (outcome.trial() / "submission.py").read_text() == path.read_text()
    with zipfile.ZipFile(outcome.trial() / "submission.zip") as archive:
        assert sorted(archive.namelist()) == ["mine.py", "rates.py"]
    found = outcome.json("meta_data_0.json")
    assert (found["algorithm"], found["node_count"], found["process_count"]) == (None, 1, 1)
    assert {"code_modified", "git_commit_hash", "torch_version", "cpu_model_name"} <= set(found)
    path.with_name("rates.py").write_text("RATE = 2")
    run(path, *SHORT, "--resume_last_run").assert_refused("submission file rates.py")


def test_another_shipped_algorithm_is_refused(run, stage):
    run("nadamw", "--tuning_ruleset=self", "-m", 1)
    run("adamw", "--tuning_ruleset=self", "--resume_last_run").assert_refused("nadamw", "algorithm")


def test_the_global_generators_go_on_where_they_were(run, submit, stage):
    path = submit("""
        import random, numpy, torch, stage

        def update_params(current_param_container, **others):
            stage.seen.append((random.random(), numpy.random.rand(), torch.rand(()).item()))
            return None, current_param_container, None
    """)
    run(path, *SHORT, name="unbroken")
    run(path, *SHORT, "-m", 5)
    run(path, *SHORT, "--resume_last_run")
    assert stage.seen[:12] == stage.seen[12:]


def test_a_trial_of_format_1_resumes(run, stage):
    unbroken = run("nadamw", *SHORT, name="unbroken")
    folder = run("nadamw", *SHORT, "-m", 4).trial()
    with np.load(folder / "checkpoint_4") as file:
        arrays, header = dict(file), json.loads(file["header"].tobytes())
    header["format_version"] = 1
    assert header["state"]["items"].pop(6)[0] == "host_random_state"
    with (folder / "checkpoint_4").open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    stored = json.loads((folder / "meta_data_0.json").read_text())
    del stored["algorithm"], stored["submission_files"]
    (folder / "meta_data_0.json").write_text(json.dumps(stored | {"submission_sha256": "older"}))
    resumed = run("nadamw", *SHORT, "--resume_last_run")
    assert "resumed at step 4" in resumed.out and resumed.weights() == unbroken.weights()


@pytest.mark.parametrize("where", ["file", "header", "arr_0"])
def test_loading_a_checkpoint_runs_no_code(tmp_path, where):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    backend, path = load_backend("pytorch"), tmp_path / "checkpoint_1"
    checkpoint.save(tmp_path, 1, [np.ones(1)], backend, keep_older=True)
    if where == "file":
        path.write_bytes(pickle.dumps(Trap()))
        assert checkpoint.restore(tmp_path, [None], backend) is None
    else:
        with np.load(path) as file:
            np.savez(tmp_path / "trap.npz", **dict(file) | {where: np.array([Trap()])})
        shutil.move(tmp_path / "trap.npz", path)
        with pytest.raises(InputError, match="checkpoint_1"):
            checkpoint.restore(tmp_path, [None], backend)
    assert not (tmp_path / "ran").exists()


def test_weights_and_biases_gets_the_rows_off_the_clock(run, steps, stage, monkeypatch):
    rows, ids = [], []

    def log(row):
        stage.now += 1000
        rows.append(row)

    def init(id, **others):
        ids.append(id)
        return types.SimpleNamespace(log=log, define_metric=lambda *a, **k: None, finish=list)

    monkeypatch.setitem(sys.modules, "wandb", None)
    run(steps, "--use_wandb").assert_refused("pip install '.[wandb]'")
    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(init=init, __spec__=True))
    run(steps, *SHORT, "--use_wandb", "-m", 4)
    outcome = run(steps, *SHORT, "--use_wandb", "--resume_last_run")
    assert [row["global_step"] for row in rows if "loss" in row] == list(range(12))
    assert [row["global_step"] for row in rows if "validation/bleu" in row] == [1, 4, 8, 12]
    assert ids[0] == ids[1] and outcome.result["submission_seconds"] == 12
