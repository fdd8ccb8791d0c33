"""`algoperf score`."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from algoperf.cli.flags import Flags
from algoperf.cli.scoring_flags import define_scoring_flags, leaderboard
from algoperf.errors import InputError

USAGE = """
    usage: algoperf score --submission_directory DIR [--output_dir DIR] [flags]

    Turns logs, algoperf's or official ones, into times to target and benchmark scores.
    DIR holds <submission>/<study>/<workload>_<framework>/trial_<n>.
    Example: algoperf score --submission_directory experiment_runs
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("Input and output")
    f.string("submission_directory", None, "The folder of logs.")
    f.string("output_dir", "scoring_results", "Where scores.csv and the rest go.")
    f.boolean("compute_performance_profiles", True, "Draw the profiles as a PDF file too.")
    f.boolean("strict", False, "Refuse logs that lack a workload, a study or a trial.")
    define_scoring_flags(f)
    f.parse(arguments)
    directory, output = Path(f.required("submission_directory")).expanduser(), f.path("output_dir")
    assert output

    from algoperf.scoring.gaps import find_gaps, require_complete
    from algoperf.scoring.outputs import write_scores
    from algoperf.scoring.speedups import find_speedups
    from algoperf.scoring.summary import summary

    board = leaderboard(f, [directory])
    if not board.scores:
        raise InputError(
            f"no workload in {directory} has a target. On your own data, pass --workload_targets. "
            "Generated data at full scale is never scored. `algoperf report` shows the curves."
        )
    if f["strict"]:
        require_complete(find_gaps(board))
    speedups = find_speedups(board, f["baseline"])
    write_scores(board, speedups, output)
    print(summary(board, speedups))
    if f["compute_performance_profiles"] and importlib.util.find_spec("matplotlib"):
        from algoperf.scoring.report.figures import write_profile

        write_profile(board, output / "performance_profile_by_score.pdf")
    elif f["compute_performance_profiles"]:
        print("To get the profiles as a PDF file too, install algoperf[report].")
    print(f"Results: {output}")
    return 0
