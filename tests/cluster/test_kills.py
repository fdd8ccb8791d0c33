"""SIGKILL at random moments loses and duplicates nothing."""

import pytest

from algoperf.backend import load_backend
from tests.cluster.kills import ALGORITHMS, kill_and_compare


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_killed_run_resumes_to_the_same_bits(tmp_path, framework, algorithm):
    if not load_backend(framework).on_cpu():
        pytest.skip("only the CPU repeats a run bit for bit")
    counts = kill_and_compare(tmp_path, "mnist", algorithm, framework, kills=3)
    assert counts["in_saves"] >= 1
