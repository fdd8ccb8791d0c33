"""The shipped reference results, and their place in a report."""

import json
import statistics

import pytest

from algoperf.scoring import references
from algoperf.workload.flavors import V1_0
from algoperf.workload.official_targets import OFFICIAL_TARGETS
from algoperf.workload.registry import MINI_TARGETS, get_definition
from tests.scoring.logs import BATCH_SIZE, ours
from tests.scoring.test_report import report


@pytest.fixture
def results(tmp_path, monkeypatch):
    """On WMT, `quick` passes BLEU 31 at steps 100, 300 and 200. `lost` diverges."""

    def algorithm(*curves):
        trials = [{"hyperparameters": {}, "values": values} for values in ([0], curves[0])]
        steps = [100, 200, 300]
        return {"batch_size": 8, "steps": steps, "best": 1, "trials": trials, "seeds": curves[1:]}

    algorithms = {
        "quick": algorithm([40, 41, 42], [1, 2, 40], [1, 40, 41]),
        "lost": algorithm([1, None], [], [1, 2, 3]),
    }
    content = {"workload": "wmt", "framework": "jax", "algorithms": algorithms}
    (tmp_path / "wmt.json").write_text(json.dumps(content))
    monkeypatch.setattr(references, "FOLDER", tmp_path)


@pytest.mark.usefixtures("results")
def test_a_first_report_sets_the_run_against_the_references(tmp_path):
    ours(tmp_path / "logs", "mine", 2 * 200 * 8 // BATCH_SIZE)
    ours(tmp_path / "logs", "mine", 100, "ogbg")
    page = report(tmp_path, tmp_path / "logs")
    rows = [(x["Submission"], float(x["Score"]), x["wmt"]) for x in page.table("references")]
    assert rows == [
        ("quick (reference)", 1, "1600.0"),
        ("mine", pytest.approx(2 / 3, abs=0.01), "3200.0"),  # Profiles are summed on a grid.
        ("lost (reference)", 0, "inf"),
    ]
    assert "Validation curves of wmt, with the reference algorithms'" in page.images
    assert [row["Submission"] for row in page.table("times")] == ["mine"]


@pytest.mark.usefixtures("results")
@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({"data_origin": "own"}, []),
        ({"overrides": {"model.width": "8"}}, []),
        ({"precision": "bf16"}, []),
        ({}, ["--noreferences"]),
    ],
)
def test_another_problem_is_not_set_against_them(tmp_path, changes, flags):
    ours(tmp_path / "logs", "mine", 100, **changes)
    assert "reference algorithms" not in report(tmp_path, tmp_path / "logs", *flags).text


@pytest.mark.parametrize("workload", V1_0.budgets)
def test_shipped_results_are_whole_and_of_the_present_problem(workload):
    results, definition = references.read_results(workload), get_definition(workload)
    target = json.loads(MINI_TARGETS.read_bytes())["workloads"][workload]
    assert results["format_version"] == references.FORMAT_VERSION
    assert results["data_fingerprint"] == target["data_fingerprint"]
    assert len(results["algorithms"]) == 5
    for found in results["algorithms"].values():
        assert (len(found["trials"]), len(found["seeds"])) == (5, 2)
        assert found["steps"][-1] == definition.mini_rows // found["batch_size"]


def test_shipped_targets_follow_from_the_runs_beside_them():
    entries = json.loads(MINI_TARGETS.read_bytes())["workloads"]
    for name in OFFICIAL_TARGETS:
        entry, definition = entries[name], get_definition(name)
        assert len(entry["trials"]) >= 10 and len(entry["seeds"]) >= 5
        assert definition.mini.target == statistics.median(x["validation"] for x in entry["seeds"])
        assert entry["step_hint"] == definition.mini_rows // definition.mini.baseline_batch_size
