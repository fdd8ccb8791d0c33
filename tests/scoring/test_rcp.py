import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from algoperf.scoring.rcp.check import Point, check, prune
from tests.scoring.logs import BATCH_SIZE, official, ours

# The example in MLPerf's training rules.
REFERENCES = {
    128: [16, 14, 16, 17, 16, 16, 15, 16, 15, 16],
    256: [20, 21, 21, 20, 22, 22, 21, 21, 20, 20],
}
STEPS = [400, 420, 440, 400, 380, 420]


@pytest.mark.parametrize("benchmark_name", ["resnet", "wmt"])
@pytest.mark.parametrize(
    ("size", "mean", "deviation", "least"),
    [(128, 15.75, 0.7810, 14.7807), (256, 20.75, 0.7483, 19.8213), (192, 18.25, 0.7647, 17.3460)],
)
def test_the_values_of_mlperfs_checker(benchmark_name, size, mean, deviation, least):
    found = check(REFERENCES, size, [18] * 5, benchmark_name)
    assert found.reference[1:3] == pytest.approx((mean, deviation), abs=5e-5)
    assert found.least == pytest.approx(least, abs=1e-4)  # Where that checker stops bisecting.


@pytest.mark.parametrize(
    ("size", "values", "verdict", "passes"),
    [
        (128, [1, 15, 15, 15, 99], "consistent", True),
        (128, [14, 14, 15, 15, 15], "too fast", False),
        (128, [17] * 5, "too slow", True),
        (128, [16] * 4 + [math.inf], "consistent", True),
        (128, [16] * 3 + [math.inf] * 2, "not converged", False),
        (64, [30] * 5, "consistent", True),
        (64, [14] * 5, "no reference point", False),
        (512, [30] * 5, "no reference point", False),
    ],
)
def test_verdicts(size, values, verdict, passes):
    found = check(REFERENCES, size, values)
    assert (found.verdict, found.passes) == (verdict, passes)


def test_lucky_runs_are_scaled():
    assert check(REFERENCES, 128, [15] * 5).scaling_factor == 15.75 / 15
    assert check(REFERENCES, 128, [16] * 5).scaling_factor == 1


@given(st.lists(st.integers(10, 30), min_size=4, max_size=20, unique=True), st.integers(3, 12))
def test_the_bound_is_where_the_t_test_turns(values, runs):
    point = Point.of(1, values)
    least = point.mean - point.margin(runs)
    test = stats.ttest_ind_from_stats(
        least, point.deviation, runs - 2, *point[1:], alternative="less"
    )
    assert test.pvalue == pytest.approx(0.05)


def test_pruning_is_one_sweep():
    means = {1: 12, 2: 10, 3: 15, 4: 21, 5: 16, 6: 30}
    kept = prune([Point(size, mean, 1, 8) for size, mean in means.items()])
    # 3 lies above the line from 2 to 5, but by then it has been passed.
    assert [point.batch_size for point in kept] == [2, 3, 5, 6]


def test_a_pruned_point_lowers_the_bar_but_its_own_runs_are_not_too_slow():
    references = REFERENCES | {192: [24, 25, 26] * 3}
    assert check(references, 192, [19] * 5, pruning=False).verdict == "too fast"
    assert check(references, 192, [19] * 5).verdict == "consistent"
    assert check(references, 192, [25] * 5).verdict == "consistent"


@pytest.fixture
def rcp(cli, tmp_path):
    return lambda *arguments: cli("rcp", *arguments, "--rcps", tmp_path / "rcps.json")


def runs(root, name, steps, **changes):
    return [ours(root, name, each, study=study, **changes) for study, each in enumerate(steps)]


def test_a_recorded_entry_checks_other_runs(root, rcp, tmp_path):
    runs(root, "reference", STEPS)
    assert rcp("record", root / "reference").code == 0
    (entry,) = json.loads((tmp_path / "rcps.json").read_text()).values()
    assert entry["Epochs to converge"] == [steps * BATCH_SIZE for steps in STEPS]
    assert (entry["Benchmark"], entry["BS"], entry["Platform"]) == ("wmt", BATCH_SIZE, "2 x Z80")
    assert (entry["Precision"], entry["Hyperparams"]) == ("FP32", {"learning_rate": 0.01})
    assert entry["Code"] == {"version": "0.1.0", "commit": "abc123"}

    for name, steps, code in [("consistent", 400, 0), ("too fast", 300, 1), ("too slow", 500, 0)]:
        runs(root, name, [steps] * 3, meta={"algorithm": None})
        outcome = rcp("check", root / name)
        assert (outcome.code, f"32: {name}" in outcome.out) == (code, True)
    assert rcp("check", root / "too slow", "--fail_if_slow").code == 1
    runs(root, "other data", [400] * 3, data_fingerprint="beef")
    rcp("check", root / "other data").assert_refused("beef", "f00d")


def test_recording_adds_to_the_file_and_replaces_only_when_told(root, rcp, tmp_path):
    runs(root, "small", STEPS)
    runs(root, "large", STEPS, batch_size=64, overrides={"batch_size": "64"})
    assert rcp("record", root / "small").code == 0
    rcp("record", root).assert_refused("--overwrite")
    assert rcp("record", root / "large").code == rcp("record", root, "--overwrite").code == 0
    assert [e["BS"] for e in json.loads((tmp_path / "rcps.json").read_text()).values()] == [32, 64]
    rcp("check", root).assert_refused("batch sizes")


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"meta": {"code_modified": True}}, "modified code"),
        ({"meta": {"code_modified": None}}, "does not record"),
        ({"meta": {"algorithm": None}}, "shipped algorithm"),
        ({"meta": {"git_commit_hash": "def456"}}, "code versions"),
        ({"overrides": {"step_hint": "9"}}, "step_hint=9"),
        ({"point": {"learning_rate": 1}}, "hyperparameters"),
        ({"steps": None}, "did not reach"),
    ],
)
def test_only_true_references_are_recorded(root, rcp, tmp_path, change, word):
    runs(root, "a", STEPS)
    odd = ours(root, "a", **{"steps": 400, "study": 9} | change)
    rcp("record", root).assert_refused(odd, word)
    assert not (tmp_path / "rcps.json").exists()


def test_code_that_changed_before_a_resume_is_modified(root, rcp):
    resumed = runs(root, "a", STEPS)[0]
    (resumed / "meta_data_1.json").write_text('{"code_modified": false, "git_commit_hash": "def"}')
    rcp("record", root).assert_refused(resumed, "modified code")


def test_a_reference_needs_enough_runs_of_its_own(root, rcp):
    runs(root, "few", STEPS[:5])
    rcp("record", root / "few").assert_refused("6 runs")
    runs(root, "copies", STEPS, meta={"trial_seed": 1})
    rcp("record", root / "copies").assert_refused("same seed")
    official(root, "theirs", 100)
    rcp("record", root / "theirs").assert_refused("cannot be a reference")


def test_a_file_in_mlperfs_form_is_read(rcp, tmp_path):
    entry = {"Benchmark": "flux1", "BS": 128, "Hyperparams": {}}
    path = tmp_path / "rcps.json"
    path.write_text(json.dumps({"ref": entry | {"samples to converge": REFERENCES[128]}}))
    assert rcp("check", "--batch_size=128", "--values=16,16,inf").code == 0
    assert rcp("check", "--batch_size=128", "--values=15,15,15").code == 1
    rcp("check", "--batch_size=128", "--values=16;16").assert_refused("16;16")
    path.write_text(json.dumps({"ref": entry}))
    rcp("check", "--batch_size=128", "--values=16,16,16").assert_refused(path, "to converge")
