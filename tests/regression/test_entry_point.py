"""The container's entry point, run directly. A stand-in for Python shows what it starts."""

import os
import shutil
import signal
import subprocess

import pytest

from algoperf.workload.flavors import V0_6
from tests.support import ROOT

SHAMPOO = "reference_algorithms/paper_baselines/shampoo"
SHOW_ARGUMENTS = 'printf "%s\\n" "$@"; exit "${CODE:-0}"'


def official_line(workload="wmt", framework="jax"):
    line = f"-d {workload.partition('_')[0]} -f {framework} -w {workload}"
    line += f" -s {SHAMPOO}/{framework}/submission.py -t {SHAMPOO}/tuning_search_space.json"
    return f"{line} -e tests/regression_tests/shampoo -m 10 -c False -o True -r false".split()


@pytest.fixture
def start(tmp_path):
    def call(*flags, python=SHOW_ARGUMENTS, **environment):
        shutil.copytree(ROOT / "docker", tmp_path / "docker", dirs_exist_ok=True)
        (tmp_path / ".venv/bin").mkdir(parents=True, exist_ok=True)
        (tmp_path / ".venv/bin/python3").write_text(f"#!/usr/bin/env bash\n{python}\n")
        (tmp_path / ".venv/bin/python3").chmod(0o755)
        command = [tmp_path / "docker/entrypoint.sh", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=os.environ | environment, **pipes)

    return call


@pytest.fixture
def enter(start, tmp_path):
    def call(*flags, **options):
        process = start(*official_line(), "-h", tmp_path, *flags, **options)
        return process.communicate(timeout=30)[0].splitlines(), process.returncode

    return call


def test_the_official_flags_become_ours_and_stay_text(enter, tmp_path):
    lines, code = enter("-e", "a b; $(touch x)", "--rng_seed", "3", "--config.target=1", CODE="7")
    assert code == 7 and "at mini scale" in lines[0] and not (tmp_path / "x").exists()
    wanted = "--scale=mini --max_global_steps=10 --save_checkpoints=False --overwrite=True"
    assert {*wanted.split(), "--rng_seed=3", "--config.target=1"} < {*lines}
    assert "--experiment_name=a b; $(touch x)" in lines
    (log,) = tmp_path.glob("logs/wmt_jax_*.log")
    assert log.read_text().splitlines() == lines[1:]


def test_mounted_data_is_used_and_a_wrong_mount_is_an_error(enter, tmp_path):
    assert enter("--scale", "full")[1] == 2
    (tmp_path / "data/imagenet/jax").mkdir(parents=True)
    lines, code = enter()
    assert code == 2 and "data/wmt does not exist" in lines[0]
    lines, _ = enter("-d", "imagenet")
    assert f"--data_dir={tmp_path}/data/imagenet/jax" in lines and "--scale=mini" not in lines


@pytest.mark.parametrize("flags", ["-m", "-z 1", "-i true", "-a maybe", "-w ../x", "-f torch"])
def test_bad_flags_are_refused(enter, flags):
    (line,), code = enter(*flags.split())
    assert code == 2 and flags.split()[0] in line


def test_a_first_word_is_a_command(start):
    assert start("regression", "-w").communicate()[0].split() == [
        "-m",
        "algoperf",
        "regression",
        "-w",
    ]


def test_stopping_the_container_lets_the_run_save(start, tmp_path):
    saving = "trap 'sleep 0.2; echo saved; exit 1' TERM; echo ready; while :; do sleep 0.05; done"
    process = start(*official_line(), "-h", tmp_path, "-a", "true", python=saving)
    while process.stdout.readline() not in ("ready\n", ""):
        pass
    process.send_signal(signal.SIGTERM)
    assert (process.communicate(timeout=30)[0], process.returncode) == ("saved\n", 1)


@pytest.mark.slow
@pytest.mark.parametrize("workload", V0_6.budgets)
def test_the_official_line_runs(workload, framework, tmp_path):
    command = [ROOT / "docker/entrypoint.sh", *official_line(workload, framework), "-h", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "completed 10 steps" in done.stdout, done.stdout
