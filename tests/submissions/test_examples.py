"""The examples and the manual's code run as they stand."""

import re
import shlex

import pytest

from tests.support import ROOT

EXAMPLES = sorted((ROOT / "submissions").glob("**/submission.py"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def assert_learns(cli, path, folder):
    ruleset = "external" if path.with_name("tuning_search_space.json").exists() else "self"
    flags = ["-m", 150, "--rng_seed=1", f"--tuning_ruleset={ruleset}", "--config.step_hint=150"]
    where = ["--experiment_dir", folder, "-e", "e"]
    outcome = cli(
        "run",
        "-w",
        "mnist",
        "-s",
        path,
        *flags,
        *where,
        "--config.eval_period=75",
        folder=folder / "e",
    )
    assert outcome.code == 0, outcome.err
    losses = outcome.column("validation/loss")
    assert losses[-1] < 0.95 * losses[0]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_the_example_learns(cli, path, tmp_path):
    assert_learns(cli, path, tmp_path)


def test_the_ported_submission_learns(cli, tmp_path):
    (tmp_path / "ported.py").write_text(*blocks("porting.md", "python"))
    assert_learns(cli, tmp_path / "ported.py", tmp_path)


@pytest.mark.parametrize("limit", [["-m=60"], pytest.param([], marks=pytest.mark.slow)])
def test_the_tutorial_runs(cli, tmp_path, monkeypatch, limit):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signum").mkdir()
    for name, language in {"submission.py": "python", "tuning_search_space.json": "json"}.items():
        (tmp_path / "signum" / name).write_text(*blocks("tutorial.md", language))
    printed = ""
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        _, command, *flags = shlex.split(line)
        shorter = {"run": limit, "study": limit and [*limit, "--num_tuning_trials=1"]}
        outcome = cli(command, *flags, *shorter.get(command, []))
        assert outcome.code == 0, outcome.out + outcome.err
        printed += outcome.out
    assert "Fit for a long run" in printed
    assert "Against the reference algorithms" in (tmp_path / "report/report.html").read_text()
    (log,) = tmp_path.glob("experiment_runs/norms/*/*/measurements.csv")
    assert "update_norm/" in log.read_text()
