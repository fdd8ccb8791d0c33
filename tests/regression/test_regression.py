"""`algoperf regression`: its statistics, its reports, and the faults that it must catch."""

import json
import math
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.regression import convergence, curves, findings, session
from algoperf.regression.runs import Cell, RunError
from algoperf.run.submission import find_source
from algoperf.scoring.rcp.entries import read_entries
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from tests.support import FRAMEWORKS, ROOT, python

SHAMPOO = "reference_algorithms/paper_baselines/shampoo"
POINT = f"{SHAMPOO}/hyperparameters.py"
# Each is a file, a piece of it, and what takes its place.
FAULTS = {
    "epsilon": (POINT, " epsilon: float = 1e-8", " epsilon: float = 1e-7"),
    "graft epsilon": (POINT, "_epsilon: float = 1e-8", "_epsilon: float = 1e-7"),
    "no preconditioner": (POINT, "t >= self.start_preconditioning_step", "t < 0"),
    "leak": (
        "workloads/datasets/criteo/prepare.py",
        "[(day, day == max(days), path) for day, paths in days.items() for path in paths]",
        "[(0, False, days[max(days)][0])]"
        " + [(day, day == max(days), path) for day, paths in days.items() for path in paths]",
    ),
}


def cell(workload="wmt", framework="pytorch"):
    source = find_source("shampoo", framework)
    return Cell(source, source.algorithm, workload, "mini", None, "cpu")


def named(values):
    return {f"loss at step {step}": value for step, value in enumerate(values)}


def test_a_tolerance_follows_the_twins_and_never_narrows():
    curve = curves.Curve.of(
        3, "", named([1] * 4), [named([1, 1, 1.01, 1]), named([1, 1, 1, 1.001])]
    )
    assert curve.tolerances == [0.0001, 0.08, 0.08, 0.08]
    assert curve.compare(named([1.00009, 1, 1, 0.93]))[0]
    for losses in ([1.0002, 1, 1, 1], [1, 1, 1, 1.09], [1, 1, math.nan, 1], [1, 1, 1]):
        assert not curve.compare(named(losses))[0]
    with pytest.raises(RunError, match="diverged"):
        curves.Curve.of(1, "", named([1, math.inf]), [named([1, 1])])


@given(st.lists(st.integers(1, 20), min_size=6, max_size=12), st.integers(1, 100))
def test_the_band_holds_the_recorded_runs_and_their_neighbours(evaluations, period):
    least, most = convergence.band([count * period for count in evaluations], period)
    assert least <= (min(evaluations) - 1) * period and most >= (max(evaluations) + 1) * period


def test_the_band_is_rarely_wrong_and_not_idle():
    runs = np.random.default_rng(0).lognormal(7, 0.04, (4000, 7))
    least, most = np.transpose([convergence.band(each[:6], 1) for each in runs])
    assert np.mean((runs[:, 6] < least) | (runs[:, 6] > most)) < 0.003
    assert np.mean(2 * runs[:, 6] > most) > 0.99


def test_reports_count_outcomes_and_keep_text_as_text():
    detail = "the run failed:\n<b>x</b> | [a](b) \x1b[31m"
    found = [
        findings.Finding(cell(), "curve", outcome, text)
        for outcome, text in {"passed": "fine", "drifted": "off", "failed": detail}.items()
    ]
    suite = ElementTree.fromstring(findings.junit(found))[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "<b>x</b>" in suite.find("*/error").text
    summary = findings.markdown(found).decode()
    assert "2 of 3" in summary and r"\<b\>x\</b\> \| \[a\](b)" in summary


@pytest.mark.parametrize("name", V1_0.budgets)
def test_the_shipped_references_cover_the_nightly_matrix(name):
    stored = curves.read_curves(ROOT / SHAMPOO / session.CURVES)
    entries = read_entries(ROOT / SHAMPOO / session.POINTS)
    for each in (cell(name, framework) for framework in FRAMEWORKS):
        assert stored[each.name].steps >= 250
        fields = convergence.find_entry(entries, each).fields
        assert fields["Target"] == get_definition(name).mini.target
        assert fields["Hyperparams"] == convergence.point_of(each)


def test_bad_input_is_refused_before_any_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "in_fresh_process", lambda *_: "cpu")
    flags = "regression", "--output_dir", tmp_path / "out", "-w", "wmt", "-f", "pytorch"
    cli(*flags, "--references", tmp_path).assert_refused("no curve reference", "--record")
    cli(*flags, "-s", ROOT / "submissions/sgd/submission.py", "-f", "jax").assert_refused(
        "--against"
    )
    cli(*flags, "--config.step_hint=9").assert_refused("--config")
    cli(*flags, "--record", "--steps=10").assert_refused("250")
    monkeypatch.setattr(session, "code_state", lambda: {"code_modified": True})
    cli(*flags, "--record", "--references", tmp_path).assert_refused("unmodified")
    bad = {"losses": {"a": 1}, "tolerances": [0]}
    (tmp_path / "curves.json").write_text(json.dumps({"format_version": 1, "curves": {"x": bad}}))
    cli(*flags, "--references", tmp_path).assert_refused("curves.json", "tolerance")
    assert not (tmp_path / "out").exists()


def regress(tmp_path, fault, *flags):
    """Runs the command on a copy of the code. Returns its exit code and the cases that failed."""
    for package in ("algoperf", "workloads", "reference_algorithms"):
        shutil.copytree(ROOT / package, tmp_path / package)
    if fault:
        name, right, wrong = FAULTS[fault]
        text = (tmp_path / name).read_text()
        assert text.count(right) == 1
        (tmp_path / name).write_text(text.replace(right, wrong))
    paths = dict.fromkeys(["PYTHONPATH", "ALGOPERF_CACHE_DIR"], str(tmp_path))
    where = {"cwd": tmp_path, "env": paths | {"CUDA_VISIBLE_DEVICES": ""}}
    done = python("-m", "algoperf", "regression", "--output_dir=out", *flags, **where)
    cases = ElementTree.parse(tmp_path / "out/junit.xml").findall("*/testcase[failure]")
    return done.returncode, [f"{x.get('classname').split('_')[1]} {x.get('name')}" for x in cases]


@pytest.mark.parametrize("fault", [None, "epsilon"])
def test_the_probe_matches_its_stored_curve_unless_an_epsilon_is_wrong(tmp_path, fault):
    wanted = (1, ["probe curve"]) if fault else (0, [])
    assert regress(tmp_path, fault, "-w", "probe", "-f", "pytorch") == wanted


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_each_planted_fault_is_caught(tmp_path, framework, fault):
    code, failed = regress(tmp_path, fault, "-w", "criteo1tb", "-f", framework)
    assert code == 1 and ("criteo1tb curve" if fault == "leak" else "probe curve") in failed
