"""The flags that `algoperf score` and `algoperf report` share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from algoperf.cli.flags import Flags
from algoperf.workload.flavors import FLAVORS

if TYPE_CHECKING:
    from algoperf.scoring.leaderboard import Leaderboard


def define_scoring_flags(f: Flags) -> None:
    f.section("The rules")
    f.choice("flavor", None, list(FLAVORS), "Default: the logs'.")
    f.boolean("self_tuning_ruleset", None, "Self-tuning's budgets. Default: the logs' ruleset.")
    f.choice(
        "score_by", None, ["seconds", "steps", "examples"],
        "Default: seconds at full scale, examples at mini scale.",
    )  # fmt: skip
    f.choice(
        "trial_selection", "fastest", ["fastest", "published"],
        "A study's best trial: the one with the least time, or the official scorer's choice.",
    )  # fmt: skip
    f.string(
        "workload_targets", None, "A JSON file of workloads and targets, in the official form."
    )
    f.section("What to compare")
    f.string("workloads w", None, "Score only these, separated by commas.")
    f.string("include_submissions", None, "Only these, separated by commas.")
    f.string("exclude_submissions", None, "All but these, separated by commas.")
    f.string("baseline", None, "What speedups refer to. Default: `baseline`, or else `nadamw`.")


def leaderboard(f: Flags, directories: Sequence[Path]) -> Leaderboard:
    from algoperf.scoring.leaderboard import score
    from algoperf.scoring.rules import Choices
    from algoperf.scoring.targets import Suite
    from algoperf.scoring.trials import read_logs

    def names(flag: str) -> list[str]:
        return [name.strip() for name in (f[flag] or "").split(",") if name.strip()]

    suite = Suite.read(path) if (path := f.path("workload_targets")) else None
    logs = read_logs(
        directories,
        include=names("include_submissions"),
        exclude=names("exclude_submissions"),
        targets=suite.targets if suite else None,
    )
    choices = Choices(
        flavor=f["flavor"],
        self_tuning=f["self_tuning_ruleset"],
        score_by=f["score_by"],
        trial_selection=f["trial_selection"],
        workloads=names("workloads"),
        suite=suite,
    )
    return score(logs, choices)
