"""`algoperf targets`, and runs that take its file."""

import dataclasses
import json
import statistics

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from algoperf.run import launch
from algoperf.tuning import contender, local
from algoperf.tuning.sampling import spread_points
from algoperf.tuning.search_space import Range
from algoperf.tuning.targets import Best, targets_from
from algoperf.workload import registry
from algoperf.workload.registry import get_definition
from tests.support import TINY_FLAGS

SIZES = "--config.step_hint=20", "--config.eval_period=5", *TINY_FLAGS


@pytest.fixture
def set_targets(cli, submit, stage, data_dir, tmp_path, monkeypatch):
    """BLEU peaks at step 10, at the point's `height` plus the number of runs so far."""
    monkeypatch.setattr(contender, "in_fresh_process", lambda function, *args: function(*args))
    monkeypatch.setattr(local._Pool, "_in_a_slot", lambda _, plan: launch.on_this_node(plan))
    path = submit("""
        import stage

        def init_optimizer_state(workload, params, state, point, rng):
            stage.seen.append((point.height, workload.step_hint, int(rng[0])))
            peak = point.height + len(stage.seen)
            if point.height < 0:
                raise ValueError("broken")
            stage.bleu = lambda step: (peak - abs(step - 10), 100 - peak + step)
    """)

    def call(*more, heights=(20, 50, 30)):
        points = [{"height": height} for height in heights]
        path.with_name("tuning_search_space.json").write_text(json.dumps(points))
        what = "-s", path, "-f", "pytorch", "-w", "wmt", "--data_dir", data_dir, *SIZES
        where = "--experiment_dir", tmp_path / "runs", "--output", call.file
        return cli("targets", *what, *where, *more)

    call.file = tmp_path / "targets.json"
    call.entry = lambda: json.loads(call.file.read_text())["workloads"]["wmt"]
    return call


def test_the_target_is_the_median_of_the_best_points_fresh_seeds(set_targets, stage):
    assert set_targets().code == 0
    heights, hints, keys = zip(*stage.seen, strict=True)
    assert heights == (20, 50, 30, *[50] * 5)
    assert set(hints) == {15} and len(set(keys)) == 8
    entry = set_targets.entry()
    assert [trial["validation"] for trial in entry["trials"]] == [21, 52, 33]
    assert [seed["validation"] for seed in entry["seeds"]] == [54, 55, 56, 57, 58]
    assert (entry["validation_target_value"], entry["test_target_value"]) == (56, 52)
    assert entry["step_hint"] == 20 and entry["hyperparameters"] == {"height": 50}


def test_running_it_again_adds_only_what_is_missing(set_targets, stage):
    set_targets("--seeds=3")
    assert set_targets("--seeds=5").code == 0
    assert len(stage.seen) == 8 and set_targets.entry()["validation_target_value"] == 56


def test_a_failed_trial_sets_no_target(set_targets):
    outcome = set_targets(heights=(20, -1, 30))
    assert outcome.code == 1 and "trial_2 did not finish" in outcome.err
    assert not set_targets.file.exists()


def test_a_file_that_is_something_else_is_left_alone(set_targets, stage):
    set_targets.file.write_text('{"notes": 1}')
    set_targets().assert_refused("targets.json", "workloads")
    assert set_targets.file.read_text() == '{"notes": 1}' and not stage.seen


def test_runs_and_scores_take_the_file(set_targets, cli, submit, stage, data_dir, tmp_path):
    set_targets("--seeds=1")
    stage.bleu = lambda step: (5.0 * step, 0.0)
    runs, targets = tmp_path / "runs", ("--workload_targets", set_targets.file)
    flags = "run", "-s", submit(name="idle.py"), "-f", "pytorch", "--experiment_dir", runs, *targets
    outcome = cli(*flags, "-w", "wmt", "-e", "e", "--data_dir", data_dir, folder=runs / "e")
    assert (outcome.result["target"], outcome.result["steps_to_target"]) == (54, 15)
    assert outcome.result["overrides"]["step_hint"] == "20"
    scored = cli("score", "--submission_directory", runs, "--output_dir", tmp_path, *targets)
    assert scored.code == 0 and "1.0000" in scored.out

    cli(*flags, "-w", "wmt").assert_refused("data fingerprint", "targets.json")
    cli(*flags, "-w", "wmt", "--scale=full").assert_refused("scale mini")
    cli(*flags, "-w", "ogbg").assert_refused("no target for ogbg")


def test_a_trial_that_has_begun_keeps_its_target(cli, submit, stage, tmp_path, monkeypatch):
    flags = "run", "-w", "wmt", "-s", submit(), "-f", "pytorch", "--experiment_dir", tmp_path
    now = get_definition("wmt")
    with monkeypatch.context() as earlier:
        old = dataclasses.replace(now.mini, target=1.5)
        family = (dataclasses.replace(now, mini=old),)
        earlier.setattr(registry, "_family", lambda base: family)
        cli(*flags, "-e", "e", "-m", 2)
    result = cli(*flags, "-e", "e", "-m", 4, "--resume_last_run", folder=tmp_path / "e").result
    assert (result["target"], result["global_step"]) == (1.5, 4)


@hypothesis.given(st.lists(st.tuples(st.integers(1, 99), st.integers(1, 99)), min_size=1))
def test_half_of_the_seeds_meet_both_targets(pairs):
    for definition in map(get_definition, ("wmt", "criteo1tb")):
        target = targets_from(definition, [Best(*pair) for pair in pairs])
        assert target.validation == statistics.median(validation for validation, _ in pairs)
        met = [
            test for validation, test in pairs if definition.meets(validation, target.validation)
        ]
        assert len(met) >= len(pairs) / 2 and target.test in met
        assert all(definition.meets(test, target.test) for test in met)


def test_seeds_that_diverged_count_as_the_worst():
    lost, loss = Best(None, None), get_definition("criteo1tb")
    assert targets_from(loss, [Best(1, 3), lost, Best(2, 2)]) == Best(2, 3)
    assert targets_from(loss, [Best(1, 3), lost, lost]) == lost


@hypothesis.given(st.integers(1, 30), st.integers(-(2**63), 2**63))
def test_every_part_of_each_range_is_tried_once(trials, seed):
    space = dict.fromkeys("abc", Range(0, trials, "linear"))
    points = spread_points(space, trials, seed, 0)
    for name in space:
        assert sorted(np.floor([point[name] for point in points])) == [*range(trials)]
