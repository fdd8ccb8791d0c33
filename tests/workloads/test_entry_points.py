"""A workload from another package."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from algoperf.scoring.leaderboard import score
from algoperf.scoring.targets import Suite
from algoperf.scoring.trials import read_logs
from algoperf.workload import registry
from tests.support import ROOT, python

EXAMPLE = ROOT / "examples" / "spirals"
ERROR_RATE = """
from dataclasses import replace
from functools import partial

from algoperf.workload.evaluation import MeanEvaluator, accuracy
from spirals.definition import SPIRALS

evaluator = partial(MeanEvaluator, lambda *arguments: ~accuracy(*arguments))
DEFINITIONS = [
    replace(
        SPIRALS, name="errors", base="errors", metric="error_rate", higher_is_better=False,
        evaluator=evaluator, mini=replace(SPIRALS.mini, target=0.4), mini_rows=12_800,
    )
]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes what pip would, for these entry points."""

    def call(**entries):
        folder = tmp_path / "site" / "added-1.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text("Name: added\nVersion: 1\n")
        lines = [f"[{registry.ENTRY_POINT_GROUP}]", *(f"{k} = {v}" for k, v in entries.items())]
        (folder / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(folder.parent)
        monkeypatch.syspath_prepend(EXAMPLE)
        registry._added_modules.cache_clear()

    yield call
    registry._added_modules.cache_clear()


def test_the_example_is_listed_and_reaches_its_target(install, cli, framework, tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(**project["entry-points"][registry.ENTRY_POINT_GROUP])
    assert "spirals" in cli("list").out
    flags = "-w", "spirals", "-s", "nadamw", "-f", framework, "--rng_seed=0", "-e", "e"
    outcome = cli("run", *flags, "--experiment_dir", tmp_path, folder=tmp_path / "e")
    assert outcome.result["status"] == "reached" and outcome.result["steps_to_target"] > 20


def test_a_metric_of_ones_own_gets_a_target_and_a_score(install, cli, framework, tmp_path):
    install(errors="error_rate")
    (tmp_path / "site" / "error_rate.py").write_text(ERROR_RATE)
    flags = "-w", "errors", "-s", "nadamw", "-f", framework, "--experiment_dir", tmp_path / "runs"
    targets = tmp_path / "targets.json"
    assert cli("targets", *flags, "--trials=1", "--seeds=1", "--output", targets).code == 0
    assert Suite.read(targets).targets["errors"].sign == -1
    result = cli("run", *flags, "-e", "e", "--rng_seed=0", folder=tmp_path / "runs" / "e").result
    assert result["steps_to_target"] > 1
    assert score(read_logs([tmp_path / "runs"])).time("e", "errors") == result["rows_to_target"]


def test_a_broken_package_is_named_and_spoils_nothing_else(install, cli):
    install(broken="no_such_module", wmt="no_such_module")
    cli("run", "-w", "broken", "-s", "nadamw").assert_refused("no_such_module", "uninstall")
    assert registry.get_definition("wmt").package == "workloads.wmt"


@pytest.mark.slow
def test_the_example_installs_with_pip(tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    pip = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site"
    subprocess.run([*pip, source], check=True)
    flags = "run", "-w", "spirals", "-s", "shampoo"
    done = python(
        "-m", "algoperf", *flags, env={"PYTHONPATH": str(tmp_path / "site")}, cwd=tmp_path
    )
    assert "reached the target" in done.stdout, done.stderr
