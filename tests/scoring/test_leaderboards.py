"""Real leaderboards, against what the official scorer made of them."""

import math

import pytest

from algoperf.scoring.leaderboard import score
from algoperf.scoring.rules import Choices
from algoperf.scoring.speedups import find_speedups
from algoperf.scoring.trials import read_logs
from tests.scoring.logs import leaderboard


@pytest.fixture(scope="module", params=["v0.5", "v0.6"])
def real(request, tmp_path_factory):
    folder, expected = leaderboard(f"{request.param}_external", tmp_path_factory.mktemp("real"))
    return request.param, read_logs([folder]), expected


def test_published_scores_times_and_speedups(real):
    flavor, logs, expected = real
    board = score(logs, Choices(flavor=flavor, trial_selection="published"))
    assert board.scores == pytest.approx({n: e["score"] for n, e in expected.items()}, abs=1e-9)
    ratios = find_speedups(board).time_ratios
    for name, each in expected.items():
        ties = each.get("tie_range", {})
        for workload, time in each["time_to_target"].items():
            least = ties[workload][0] if workload in ties else float(time or math.nan)
            assert board.time(name, workload) == pytest.approx(least, rel=1e-9, nan_ok=True)
        # The official figure used whichever of the tied trials its file system listed first.
        ranges = [*ties.items(), *expected["baseline"].get("tie_range", {}).items()]
        tied = [high / low for w, (low, high) in ranges if w in board.rules.suite.scored]
        slack = math.prod(tied) ** (1 / 8) - 1 + 1e-9
        ratio = each["time_ratio_to_baseline_geomean"] or math.nan
        assert ratios[name] == pytest.approx(ratio, rel=slack, nan_ok=True)


def test_by_default_the_fastest_trial_counts_and_the_flavor_is_found(real):
    flavor, logs, expected = real
    board = score(logs)
    assert board.rules.flavor.name == flavor
    fastest = {name: each["alternatives"]["score_fastest_trial"] for name, each in expected.items()}
    assert board.scores == pytest.approx(fastest, abs=1e-9)
