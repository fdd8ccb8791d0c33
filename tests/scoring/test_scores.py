"""The rules, on made-up logs."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from algoperf.run.result import FORMAT_VERSION
from algoperf.scoring import leaderboard, profiles
from algoperf.scoring.bootstrap import bootstrap
from algoperf.scoring.trials import NEWEST_FORMAT, read_logs
from algoperf.workload.official_targets import HIGHER_IS_BETTER, OFFICIAL_TARGETS
from algoperf.workload.registry import all_definitions
from tests import support
from tests.scoring.logs import BATCH_SIZE, MINI_BUDGET, official, ours, read_csv, write_csv

V100 = {"gpu_model_name": "V100", "gpu_count": 8}
TIMES = arrays(
    float,
    st.tuples(st.integers(1, 4), st.integers(2, 5)),
    elements=st.sampled_from([1, 1.5, 2, 4, 4.01, 8, math.inf, math.nan]) | st.floats(1, 9),
)


def test_a_study_counts_its_least_time_unless_the_published_choice_is_asked_for(root, score):
    official(root, "a", 190.5, trial=1, evals=2)
    official(root, "a", 120.5, trial=2, evals=3)
    official(root, "a", 150.5, trial=3, evals=2)
    assert score().times == {("a", "wmt"): 120.5}
    assert score("--trial_selection=published").times == {("a", "wmt"): 150.5}


@pytest.mark.parametrize(
    ("studies", "median"),
    [([10, 30, 20], 20), ([10, None, 20], 20), ([10, None, None], math.inf), ([10, 20], 15)],
)
def test_a_workload_counts_the_median_study(root, score, studies, median):
    for study, time in enumerate(studies):
        official(root, "a", time, study=study)
    assert score().times == {("a", "wmt"): median}


def test_a_hit_after_the_budget_is_a_miss_but_self_tuning_has_longer(root, score):
    official(root, "a", 16_115)
    official(root, "b", 16_114)
    outcome = score()
    assert outcome.times == {("a", "wmt"): math.inf, ("b", "wmt"): 16_114}
    assert any("a wmt" in gap and "after the budget" in gap for gap in outcome.gaps)
    assert score("--self_tuning_ruleset").times["a", "wmt"] == 16_115
    assert score("--flavor=v0.6").times["a", "wmt"] == 16_115


def test_failed_trials_are_misses_and_do_not_drop_their_study(root, score):
    ours(root, "a", 100, study=0)
    ours(root, "a", 100, study=1, status="failed")
    crashed = ours(root, "a", None, study=2, status="failed")
    (crashed / "eval_measurements.csv").unlink()
    outcome = score()
    assert outcome.times == {("a", "wmt"): math.inf}
    assert any("2 trials that failed" in gap for gap in outcome.gaps)


def test_gaps_are_listed_and_strict_refuses_them(root, score):
    for study in range(3):
        for trial in range(1, 6):
            official(root, "whole", 100, study=study, trial=trial)
    assert score("-w", "wmt", "--strict").gaps == []
    official(root, "part", 100, study=1)
    assert score("-w", "wmt").gaps == [
        "part wmt 1 study, not 3",
        "part wmt 1 trial, not 5, in study_1",
    ]
    score("-w", "wmt", "--strict").assert_refused("part", "1 study")


def test_at_full_scale_a_workload_that_nobody_ran_still_counts(root, score):
    official(root, "adam[v2]", 100)
    outcome = score()
    assert outcome.scores == {"adam[v2]": pytest.approx(1 / 9)}
    assert "adam[v2] ogbg not run" in outcome.gaps
    assert score("--workloads=wmt").scores == {"adam[v2]": 1}


def test_mini_runs_are_scored_in_examples_on_the_workloads_that_were_run(root, score):
    ours(root, "small", 400, "mnist")
    ours(root, "large", 200, "mnist", batch_size=4 * BATCH_SIZE)
    outcome = score()
    assert outcome.times == {("small", "mnist"): 12_800, ("large", "mnist"): 25_600}
    assert outcome.scores == {"small": 1, "large": pytest.approx(2 / 3, abs=0.006)}
    assert "Scores cover mnist" in outcome.out
    assert score("--score_by=steps").times == outcome.times
    assert score("--score_by=seconds").times == {("small", "mnist"): 200, ("large", "mnist"): 100}


def test_a_base_counts_only_with_its_held_out_variant(root, score):
    for name, base, variant in [("a", 100, None), ("b", 200, 100), ("c", None, 1), ("d", 200, 401)]:
        official(root, name, base)
        official(root, name, variant, "wmt_glu_tanh")
    # c's variant does not set the pace, as c missed the base. Nor does a's base, in the end.
    assert score("-w", "wmt", "--flavor=v0.5").scores == {"b": 1, "a": 0, "c": 0, "d": 0}
    assert score("-w", "wmt", "--flavor=v0.6").scores["a"] == 1


def test_speedups_count_a_miss_as_the_budget(root, score):
    for name, steps in {"nadamw": (400, None), "fast": (100, 500)}.items():
        ours(root, name, steps[0], "wmt")
        ours(root, name, steps[1], "mnist")
    rows = {row["submission"]: row for row in read_csv(score().folder / "speedups.csv")}
    of_mnist = (MINI_BUDGET * BATCH_SIZE + 1) / (500 * BATCH_SIZE)
    assert float(rows["fast"]["speedup"]) == pytest.approx(math.sqrt(4 * of_mnist))
    score("--baseline=nadam").assert_refused("nadamw")


def test_the_summary_skips_nan(root, score):
    rows = [[10, 1, 5.0], [20, 11, "nan"], [30, 21, 20.0], [60, 31, ""]]
    write_csv(root / "a/s/wmt_jax/trial_1", ["score", "global_step", "validation/bleu"], rows)
    (row,) = read_csv(score().folder / "a_summary.csv")
    assert (row["best metric value on val"], row["time to best eval on val (s)"]) == (
        "20.0",
        "30.0",
    )
    assert (row["val target reached"], row["time to target on val (s)"]) == ("False", "inf")
    assert (row["step_time (s)"], row["step_hint"]) == ("2.0", "120000")


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"scale": "full"}, "scales"),
        ({"flavor": "v0.6"}, "flavors"),
        ({"data_fingerprint": "beef"}, "data"),
        ({"data_origin": "custom"}, "data"),
        ({"tuning_ruleset": "self"}, "rulesets"),
        ({"target": 30.0}, "targets"),
        ({"overrides": {"model.width": "8"}}, "model.width=8"),
    ],
)
def test_different_problems_are_not_mixed(root, score, change, word):
    first, second = ours(root, "a", 100), ours(root, "b", 100, **change)
    score().assert_refused(word, first, second)
    assert score("--exclude_submissions=b").scores == {"a": 1}


def test_two_optimizers_are_not_pooled_as_one_submission(root, score):
    ours(root, "a", 100)
    ours(root, "a", 100, study=1, meta={"algorithm": "shampoo"})
    score().assert_refused("nadamw", "shampoo")


def test_flags_cannot_contradict_the_logs(root, score):
    flags = {"tuning_ruleset": "external"}
    official(
        root, "a", 100, meta_data_0={"workload.max_allowed_runtime_sec": 43_336}, flags_0=flags
    )
    assert "flavor v0.6" in score().out
    score("--flavor=v1.0").assert_refused("v0.6")
    score("--self_tuning_ruleset").assert_refused("external")


def test_seconds_do_not_cross_hardware_but_steps_do(root, score):
    official(root, "a", 100, meta_data_0=V100)
    official(root, "b", 200, meta_data_0=V100 | {"gpu_count": 4})
    score().assert_refused("8 x V100", "4 x V100", "--score_by=steps")
    assert score("--score_by=steps").times == {("a", "wmt"): 200, ("b", "wmt"): 400}
    score("--score_by=examples").assert_refused("batch size")


def test_a_resume_on_other_hardware_counts(root, score):
    official(root, "a", 100, meta_data_0=V100, meta_data_1=V100)
    assert score().code == 0
    official(root, "b", 50, meta_data_0=V100, meta_data_1=V100 | {"gpu_model_name": "H100"})
    score().assert_refused("8 x V100, then 8 x H100")


def test_our_seconds_are_not_compared_with_those_of_bare_official_logs(root, score):
    official(root, "published", 100)
    ours(root, "mine", 100, scale="full", data_origin="official")
    score().assert_refused("hardware")
    assert score("--score_by=steps").times == {("published", "wmt"): 200, ("mine", "wmt"): 100}


def test_generated_data_at_full_scale_is_never_scored(root, score):
    ours(root, "a", 100, scale="full")
    score().assert_refused("never scored")


def test_a_file_of_targets_is_written_and_read(root, score, tmp_path):
    ours(root, "a", 100)
    file = json.loads((score().folder / "workload_targets.json").read_text())
    assert file["base_workloads"] == ["wmt"]
    file["workloads"]["wmt"]["validation_target_value"] = 1
    (path := tmp_path / "targets.json").write_text(json.dumps(file))
    assert score("--workload_targets", path).times == {("a", "wmt"): 50 * BATCH_SIZE}
    path.write_text(json.dumps(file | {"base_workloads": ["ogbg"]}))
    score("--workload_targets", path).assert_refused(path, "ogbg")


def test_a_real_trial_is_scored_as_its_result_says(run, stage, submit, score):
    stage.bleu = lambda step: (step, 0.0)
    trial = run(submit(), "--config.target=25", "--config.step_hint=200")
    outcome = score(directory=trial.folder.parent)
    assert outcome.times == {("e", "wmt"): trial.result["rows_to_target"]}
    assert NEWEST_FORMAT == FORMAT_VERSION


def test_the_definitions_have_the_published_targets():
    for each in all_definitions():
        published = OFFICIAL_TARGETS[each.name]
        assert (each.base, each.metric) == (published.base, published.metric)
        assert each.higher_is_better == HIGHER_IS_BETTER[each.metric]
        assert each.full.target == pytest.approx(published.validation, abs=1e-12)


def test_no_framework_or_data_code_is_imported(root, tmp_path):
    ours(root, "a", 100)
    program = (
        "import sys; from algoperf.cli.main import main; import algoperf.scoring.report.page, "
        "algoperf.scoring.rcp.runs; assert main(sys.argv[1:]) == 0; "
        "assert not {'jax', 'torch', 'workloads'} & set(sys.modules)"
    )
    flags = ["--submission_directory", root, "--output_dir", tmp_path]
    finished = support.python("-c", program, "score", *flags, cwd=support.ROOT)
    assert finished.returncode == 0, finished.stderr
    assert (tmp_path / "performance_profile_by_score.pdf").read_bytes().startswith(b"%PDF")


@given(TIMES)
def test_the_score_is_the_area_under_the_profile(times):
    ratios = profiles.ratios(profiles.counted_times(times, [(1, 0)]))
    area = np.trapezoid(profiles.profiles(ratios), profiles.TAUS) / 3
    assert profiles.scores(ratios) == pytest.approx(area, abs=1e-12)


@given(TIMES, st.sampled_from([0.25, 0.5, 1]))
def test_getting_faster_never_costs_points_or_gives_any_to_others(times, factor):
    def scores(times):
        return profiles.scores(profiles.ratios(profiles.counted_times(times, [])))

    faster = times.copy()
    faster[0, 0] *= factor
    change = scores(faster) - scores(times)
    assert change[0] >= 0 and (change[1:] <= 0).all()


def test_the_bootstrap_tells_apart_only_what_the_studies_do(root):
    studies = {
        "a": [100, 110, 130],
        "like_a": [105, 115, 120],
        "slow": [200, 210, 230],
        "one": [300],
    }
    for name, steps in studies.items():
        for study, each in enumerate(steps):
            ours(root, name, each, study=study)
    board = leaderboard.score(read_logs([root]))
    resampled = bootstrap(board)
    assert resampled.can_tell_apart("a", "slow") and resampled.can_tell_apart("slow", "a")
    assert not resampled.can_tell_apart("a", "like_a")
    assert not resampled.can_tell_apart("a", "one") and resampled.interval("one") is None
    low, high = resampled.interval("slow")
    assert low < board.scores["slow"] < high
