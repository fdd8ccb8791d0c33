"""`algoperf check`."""

from collections.abc import Sequence

from algoperf import terminal
from algoperf.cli.flags import Flags
from algoperf.errors import InputError
from algoperf.workload.flavors import FLAVORS

USAGE = """
    usage: algoperf check SUBMISSION [flags]

    Tells whether a submission is fit for a long run, and exits with 1 if it is not.
    Example: algoperf check submissions/template/submission.py
"""


def define_flags() -> Flags:
    f = Flags(USAGE)
    f.section("Flags")
    f.string("workload w", None, "Mini workloads to run, with commas between. Default: mnist.")
    f.boolean("all_workloads", False, "Run all that the flavor scores. It takes minutes.")
    f.choice("framework f", None, ["jax", "pytorch"], "Default: the file's; for a name, JAX.")
    f.choice("flavor", "v1.0", list(FLAVORS), "The version of the rules.")
    f.string("tuning_search_space t", None, "A JSON file. Default: the submission's own.")
    f.choice("tuning_ruleset", None, ["external", "self"], "Default: self without a search space.")
    return f


def main(arguments: Sequence[str]) -> int:
    f = define_flags()
    f.parse(arguments, positional=1)
    space, ruleset = f.path("tuning_search_space"), f["tuning_ruleset"]
    if not f.positional:
        raise InputError("name the submission: a .py file, or an algorithm from `algoperf list`.")
    if space and ruleset == "self":
        raise InputError("--tuning_ruleset=self takes no --tuning_search_space.")
    if f["workload"] and f["all_workloads"]:
        raise InputError("pass one of --workload and --all_workloads.")

    from algoperf.run.submission import SEARCH_SPACE, find_source
    from algoperf.tuning.check import Check
    from algoperf.workload.registry import get_definition

    source, flavor = find_source(f.positional[0], f["framework"]), FLAVORS[f["flavor"]]
    names = (
        f["workload"].split(",") if f["workload"] else flavor.budgets if f["all_workloads"] else []
    )
    workloads = [get_definition(name.strip()).name for name in names]
    flags = [f"-s={source.path}", f"-f={source.framework}", f"--flavor={flavor.name}"]
    flags += [f"--config.{name}={value}" for name, value in f.overrides.items()]
    has_own = source.algorithm or source.path.with_name(SEARCH_SPACE).exists()
    if space:
        flags.append(f"--tuning_search_space={space}")
    elif ruleset == "external" or (ruleset is None and has_own):
        space = source.search_space()
    else:
        flags.append("--tuning_ruleset=self")

    terminal.say(f"{source.name}, {source.framework}, {'external ' if space else 'self-'}tuning")
    check = Check(source, flavor, space)
    check.run(workloads, flags)
    failed, warned = check.findings["FAIL"], check.findings["warn"]
    verdict = "Not fit for a long run" if failed else "Fit for a long run"
    terminal.say(f"{verdict}. Failures: {failed}. Warnings: {warned}.")
    return 1 if failed else 0
