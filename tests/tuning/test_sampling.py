"""Which point and which seed each trial gets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.tuning.sampling import deal_points, halton, trial_seed
from algoperf.tuning.search_space import Choices, Range

SPACE = {"rate": Range(1e-4, 1.0, "log"), "beta": Range(-1.0, 1.0, "linear")}
seeds = st.integers(-(2**63), 2**64)
bounds = st.floats(1e-300, 1e300)


def test_the_sequence_is_the_official_one():
    wanted = [[0.2739744372653363, 0.28612427728381884], [0.9911667058309517, 0.8300193327833143]]
    np.testing.assert_allclose(halton(2, 0, 2), wanted, rtol=1e-14)


def test_any_number_of_dimensions_is_covered_evenly():
    assert abs(halton(200, 0, 2000).mean(axis=0) - 0.5).max() < 0.02


@given(bounds, bounds, st.sampled_from(["log", "linear"]), st.floats(0, 1, exclude_max=True))
def test_draws_stay_in_their_range(a, b, scaling, u):
    assert min(a, b) <= Range(min(a, b), max(a, b), scaling).at(u) <= max(a, b)
    assert Range(a, a, scaling).at(u) == a
    assert Choices([1, "b"]).at(u) == (1 if u < 0.5 else "b")


def test_log_ranges_are_geometric():
    assert Range(1e-4, 1.0, "log").at(0.25) == pytest.approx(1e-3)


@given(seeds)
def test_three_studies_share_out_fifteen_points(seed):
    def rates(seed, studies):
        return {p["rate"] for study in studies for p in deal_points(SPACE, 5, seed, study, 3)}

    assert rates(seed, range(3)) == rates(0, range(3))
    assert len(rates(seed, range(7))) == 35


def test_the_deal_goes_by_the_seed():
    listed = [{"x": x} for x in range(9)]
    for space in (SPACE, listed):
        assert deal_points(space, 2, 7, 0, 3) == deal_points(space, 2, 7, 0, 3)
        assert len({str(deal_points(space, 2, seed, 0, 3)) for seed in range(10)}) > 5
    assert deal_points(listed, 9, 7, 1, 3) == listed


def test_every_trial_has_a_seed_of_its_own():
    found = {
        trial_seed(s, study, trial) for s in (-1, 0, 1) for study in range(3) for trial in range(5)
    }
    assert len(found) == 45


def test_zero_is_a_seed(run, stage, submit):
    first, again, other = (
        run(submit(), "-m", 1, f"--rng_seed={seed}", name=name)
        for name, seed in [("a", 0), ("b", 0), ("c", -1)]
    )
    assert first.json("meta_data_0.json")["rng_seed"] == 0
    assert first.weights() == again.weights() != other.weights()


def test_a_trial_is_the_same_alone_or_after_another(run):
    flags = "--num_tuning_trials=2", "-m", 2, "--skip_evals"
    together = run("nadamw", *flags, name="together")
    alone = run("nadamw", *flags, "--hparam_start_index=1", name="alone")
    assert alone.json("hparams.json", 2) == together.json("hparams.json", 2)
    assert (
        alone.json("meta_data_0.json", 2)["trial_seed"]
        == together.json("meta_data_0.json", 2)["trial_seed"]
    )
    assert (
        alone.rows("measurements.csv", 2)[0]["loss"]
        == together.rows("measurements.csv", 2)[0]["loss"]
    )
    assert (
        together.rows("measurements.csv", 1)[0]["loss"]
        != together.rows("measurements.csv", 2)[0]["loss"]
    )


def test_separate_jobs_without_a_seed_share_out_the_points(cli, run_flags, stage, tmp_path):
    rates = set()
    for study in range(3):
        for trial in range(3):
            name = f"e/study_{study}"
            where = f"--hparam_start_index={trial}", f"--hparam_end_index={trial + 1}"
            flags = run_flags("nadamw", "--num_tuning_trials=3", "-m", 0, *where, name=name)
            flags.remove("--rng_seed=1")
            outcome = cli(*flags, folder=tmp_path / "runs" / name)
            rates.add(outcome.json("hparams.json", trial + 1)["learning_rate"])
    assert len(rates) == 9


def test_hyperparameters_arrive_as_a_namedtuple(run, submit, stage, tmp_path):
    path = submit("""
        import stage

        def init_optimizer_state(workload, params, state, hyperparameters, rng):
            stage.seen.append(hyperparameters)
    """)
    (tmp_path / "space.json").write_text('{"count": {"feasible_points": [3]}}')
    run(path, "-m", 0, "-t", tmp_path / "space.json")
    run(path, "-m", 0, "--tuning_ruleset=self", name="self")
    assert (stage.seen[0].count, stage.seen[0]._asdict(), stage.seen[1]) == (3, {"count": 3}, None)
