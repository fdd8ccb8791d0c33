import pytest

from tests.scoring.logs import read_csv


@pytest.fixture
def root(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def score(cli, root, tmp_path):
    """Runs `algoperf score` on `root`. The outcome has the times and scores that it wrote."""

    def call(*flags, directory=root):
        out = tmp_path / "out"
        where = ["--submission_directory", directory, "--output_dir", out]
        outcome = cli("score", *where, "--nocompute_performance_profiles", *flags, folder=out)
        if outcome.code == 0:
            outcome.scores = {
                r["submission"]: float(r["score"]) for r in read_csv(out / "scores.csv")
            }
            outcome.times = {
                (row["submission"], workload): float(time)
                for row in read_csv(out / "time_to_targets.csv")
                for workload, time in row.items()
                if workload != "submission" and time
            }
            outcome.gaps = [" ".join(row.values()) for row in read_csv(out / "gaps.csv")]
        return outcome

    return call
