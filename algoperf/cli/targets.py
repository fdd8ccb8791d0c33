"""`algoperf targets`."""

from collections.abc import Sequence
from pathlib import Path

from algoperf.cli.flags import Flags
from algoperf.errors import InputError
from algoperf.workload.flavors import FLAVORS

USAGE = """
    usage: algoperf targets -w a,b [--data_dir DIR] [--output FILE] [flags]

    Sets targets as the official ones were set: tunes four algorithms over 75% of the budget,
    reruns the best point over seeds, and takes the median. Run it again to finish what is missing.
    Later runs take the file as --workload_targets.
    Example: algoperf targets -w wmt --data_dir my_corpus
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("The problem")
    f.string("workload w", None, "Names, with commas.")
    f.string("data_dir", None, "Prepared data, or a folder for each data set. Default: built-in.")
    f.choice("scale", None, ["mini", "full"], "Default: the data's; mini without --data_dir.")
    f.choice("flavor", "v1.0", list(FLAVORS), "The version of the rules.")
    f.describe("--config.FIELD=VALUE", "Overrides a setting, also in runs that take the file.")
    f.section("The procedure")
    f.string("submission_path s", "adamw,nadamw,nesterov,momentum", "Names or files, with commas.")
    f.choice("framework f", None, ["jax", "pytorch"], "Default: the file's; for a name, JAX.")
    f.integer("trials", 3, "Points to try of each algorithm. Officially, 200.", least=1)
    f.integer("seeds", 5, "Reruns of the best point. Officially, 20.", least=1)
    f.integer("rng_seed", 0, "Any integer. The points and seeds follow from it.")
    f.integer("parallel", 1, "Trials at once.", least=1)
    f.integer("micro_batches", 1, "Parts that the shared train step cuts a batch into.", least=1)
    f.section("Output")
    f.string("output", "targets.json", "The file of targets. Other workloads in it are kept.")
    f.string("experiment_dir", "experiment_runs", "The folder that holds experiments.")
    f.string("experiment_name e", ".targets", "The trials' folder in it. Reports skip this one.")
    f.boolean("overwrite", False, "Replace the trials that are there.")
    f.parse(arguments)
    workloads, submissions = f.names("workload"), f.names("submission_path")
    if fixed := {"target", "test_target"} & set(f.overrides):
        raise InputError(f"--config.{min(fixed)} is what this command finds. Leave it out.")

    from algoperf.run.plan import TrialOptions
    from algoperf.tuning.request import Request
    from algoperf.tuning.targets import set_targets

    template = Request(
        workload=workloads[0],
        submission_path=submissions[0],
        experiment_dir=f.path("experiment_dir") or Path(),
        data_dir=f.path("data_dir"),
        overrides=f.overrides,
        num_tuning_trials=f["trials"],
        options=TrialOptions(save_intermediate_checkpoints=False, micro_batches=f["micro_batches"]),
        flags=f.as_dict(),
        **{x: f[x] for x in ("experiment_name", "framework", "scale", "flavor", "rng_seed")},
        overwrite=f["overwrite"],
    )
    output = f.path("output") or Path()
    set_targets(template, submissions, workloads, f["seeds"], f["parallel"], output)
    return 0
