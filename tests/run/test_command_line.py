"""Flags, bad input, and loading submissions."""

import json
import os
import subprocess
import sys

import pytest

from algoperf.backend import FRAMEWORKS
from algoperf.cli.run import define_flags
from tests.support import ROOT, TINY_FLAGS, python, write_submission

OFFICIAL_FLAGS = """workload framework submission_path experiment_dir experiment_name tuning_ruleset
    num_tuning_trials pytorch_eval_num_workers data_dir librispeech_tokenizer_vocab_path
    tuning_search_space imagenet_v2_data_dir max_global_steps hparam_start_index hparam_end_index
    rng_seed resume_last_run torch_compile save_checkpoints save_intermediate_checkpoints overwrite
    append_timestamp use_wandb profile set_pytorch_max_split_size capture_jax_trace skip_evals"""
REPORT_IMPORTS = """
import runpy, sys
sys.argv = sys.argv[1:]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    print("imported:", *sorted({name.split(".")[0] for name in sys.modules}))
"""


def imports_of(*arguments, **options):
    done = python("-c", REPORT_IMPORTS, ROOT / "submission_runner.py", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.rpartition("imported:")[2].split())


def test_every_official_flag_is_known():
    assert set(OFFICIAL_FLAGS.split()) <= set(define_flags().as_dict())


def test_help_imports_nothing_heavy():
    assert not imports_of("--help") & {"numpy", "jax", "torch", "rich"}


def test_a_reader_that_has_left_is_no_error_to_report():
    reader, writer = os.pipe()
    os.close(reader)
    command = sys.executable, "-m", "algoperf", "list"
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_run_imports_only_its_own_framework(run_flags, framework):
    imported = imports_of(*run_flags("shampoo", "-m", 1, "--skip_evals", framework=framework)[1:])
    assert imported & {"jax", "torch", "tensorflow", "tensorflow_datasets"} == {
        FRAMEWORKS[framework]
    }


def test_the_users_xla_flags_hold_and_all_devices_share_a_batch(run_flags, tmp_path):
    def losses(devices, *more):
        flags = run_flags("nadamw", "-m", 3, *more, name=str(devices), framework="jax")
        env = {
            "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
            "JAX_PLATFORMS": "cpu",
        }
        done = python("-m", "algoperf", *flags, env=env)
        log = tmp_path / f"runs/{devices}/wmt_jax/trial_1/eval_measurements.csv"
        return float(log.read_text().split(",")[-2]) if done.returncode == 0 else done.stderr

    assert "cannot be split among 3 devices" in losses(3)
    assert losses(4) == pytest.approx(losses(1), rel=1e-4)


def test_list_names_workloads_algorithms_and_flavors(cli):
    assert {"wmt", "wmt_glu_tanh", "nadamw", "shampoo", "v0.5"} <= set(cli("list").out.split())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-w", "wnt"], ["'wnt'", "wmt_post_ln"]),
        (["-s", "shampo"], ["'shampo'", "shampoo", "nadamw"]),
        (["-s", "no/such.py"], ["no/such.py", "does not exist"]),
        (["-s", str(ROOT / "docs")], ["docs", "folder with submission.py"]),
        (["-f", "keras"], ["framework", "pytorch"]),
        (["--data_dir=nowhere"], ["nowhere", "algoperf prepare wmt"]),
        (["--data_dir=."], ["no prepared data", "algoperf prepare wmt"]),
        (["--data_dir="], ["--data_dir"]),
        (["--overwite"], ["--overwite", "--overwrite"]),
        (["--overwrite", "false"], ["'false'", "equals"]),
        (["-m", "-1"], ["max_global_steps"]),
        (["--num_tuning_trials=0"], ["--num_tuning_trials"]),
        (["--num_tuning_trials=5", "--hparam_start_index=5"], ["--hparam_start_index=5", "0 to 4"]),
        (["--hparam_end_index=2"], ["--hparam_end_index=2", "at most 1"]),
        (["--tuning_ruleset=self", "-t", "space.json"], ["--tuning_search_space"]),
        (["--processes=3"], ["batch_size 8", "3 devices"]),
        (["--config.stephint=1"], ["'stephint'", "step_hint"]),
        (["--config.step_hint=many"], ["step_hint", "int"]),
        (["--config.step_hint=true"], ["step_hint", "int"]),
        (["--config.batch_size=0"], ["batch_size", "above 0"]),
        (["--config.target=1e999"], ["target", "finite"]),
        (["--config.model.heads=3"], ["model.heads"]),
        (["--config.model.max_length=2"], ["max_length"]),
    ],
)
def test_bad_flags_are_refused_by_name(run, tmp_path, flags, words):
    run("nadamw", *flags).assert_refused(*words)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("del update_params", ["no function update_params"]),
        ("def update_params(workload): pass", ["update_params", "cannot be called"]),
        ("def get_batch_size(name): return 0", ["gave 0", "positive integer"]),
        ("def get_batch_size(name): return 8.5", ["gave 8.5"]),
        ("def get_batch_size(name): return {}[name]", ["get_batch_size('wmt')", "KeyError"]),
        ("import optax", ["written for jax", "--framework is pytorch"]),
        ("def broken(:", ["not valid Python", "line"]),
        ("import missing_package", ["line", "missing_package"]),
    ],
)
def test_bad_submissions_are_refused_before_training(run, submit, tmp_path, source, words):
    run(submit(source)).assert_refused("mine.py", *words)
    assert not (tmp_path / "runs").exists()


def test_a_misspelt_hyperparameter_of_a_shipped_algorithm_is_refused(run, tmp_path):
    (tmp_path / "space.json").write_text('[{"learning_rat": 1}]')
    run("nadamw", "-t", tmp_path / "space.json").assert_refused("space.json", "'learning_rate'")


def test_a_launchers_variables_must_be_whole(run, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    run("nadamw").assert_refused("RANK is not set", "WORLD_SIZE")


@pytest.mark.parametrize("spelling", ["{}/v1.2/my-entry/a.b.py", "./v1.2/my-entry/a.b.py"])
def test_any_path_loads_with_its_siblings(run, tmp_path, stage, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    imports = "from . import near\nfrom ..far import y\nimport near as bare"
    path = write_submission(tmp_path / "v1.2/my-entry/a.b.py", imports)
    (path.parent / "near.py").write_text("x = 1")
    (path.parent.parent / "far.py").write_text("y = 2")
    assert run(spelling.format(tmp_path), "--tuning_ruleset=self", "-m", 1).code == 0


def test_the_shortest_command_can_be_typed_twice(
    cli, tmp_path, data_dir, stage, submit, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = submit("import jax")
    for _ in range(2):
        assert (
            cli("run", "-w", "wmt", "-s", path, "-m", 1, "--data_dir", data_dir, *TINY_FLAGS).code
            == 0
        )
    trials = list(tmp_path.glob("experiment_runs/mine-*/wmt_jax/trial_1"))
    assert [(trial / "checkpoint_1").exists() for trial in trials] == [True, True]
    assert len({json.loads((t / "meta_data_0.json").read_text())["rng_seed"] for t in trials}) == 2


def test_a_variant_gets_its_bases_batch_size(run, submit, stage):
    path = submit("""
        import stage

        def get_batch_size(name):
            stage.seen.append(name)
            if name != "wmt":
                raise ValueError(name)
            return 256
    """)
    assert run(path, "-w", "wmt_post_ln", "-m", 1).code == 0
    assert stage.seen == ["wmt_post_ln", "wmt"]


def test_profile_and_trace_are_honoured(run, submit, stage, framework):
    outcome = run(submit(), "-m", 1, "--profile", "--capture_jax_trace", framework=framework)
    assert "logs and checkpoints" in outcome.out
    assert list(outcome.trial().rglob("*.trace.json*"))
