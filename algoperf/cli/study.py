"""`algoperf study`."""

import shlex
from collections.abc import Sequence

from algoperf.cli import trial_flags
from algoperf.cli.flags import Flags
from algoperf.errors import InputError
from algoperf.workload.flavors import TRIALS_PER_STUDY, get_flavor

USAGE = """
    usage: algoperf study -s SUBMISSION [-w a,b] [flags]

    Runs the workloads, studies and trials that a benchmark score needs. Run it again to finish
    what is missing.
    Example: algoperf study -s shampoo -w wmt,ogbg --stop_when_beaten
"""


def define_flags() -> Flags:
    f = Flags(USAGE)
    f.section("What to do")
    f.boolean("dry_run", False, "Only list the trials, and estimate hours and disk.")
    f.boolean("status", False, "Only show where the study stands.")
    f.integer(
        "parallel",
        None,
        "Trials at once. Default: 1; under Slurm, where it holds for each workload, all.",
        least=1,
    )
    f.boolean("slurm", False, "Submit the trials as Slurm arrays, and return.")
    f.string("sbatch_options", "", "Such as '--partition=gpu --gpus-per-node=4 --time=8:00:00'.")
    f.section("What to run")
    f.string("workload w", None, "Names, with commas. Default: those that the flavor scores.")
    f.boolean("qualification", False, "The qualification set: criteo1tb, ogbg and wmt.")
    f.string("data_dir", None, "Holds a prepared folder for each data set. Default: built-in data.")
    trial_flags.define_submission(f)
    f.integer("studies", None, "Default: as the flavor's rules say.", least=1)
    f.integer(
        "num_tuning_trials", None, f"In each study. Default: {TRIALS_PER_STUDY}, or 1 if self."
    )
    f.integer("rng_seed", None, "Any integer. Default: one that follows from the name.")
    trial_flags.define_stopping(f)
    f.string("experiment_name e", None, "The study's folder in it. Default: the submission's name.")
    trial_flags.define_saving_and_speed(f, keeps_checkpoints=False)
    return f


def main(arguments: Sequence[str]) -> int:
    f = define_flags()
    f.parse(arguments)
    submission, is_self = f.required("submission_path"), f["tuning_ruleset"] == "self"
    if f["qualification"] and f["workload"] is not None:
        raise InputError("--qualification names its workloads. Leave out --workload.")
    if f["sbatch_options"] and not f["slurm"]:
        raise InputError("--sbatch_options needs --slurm.")

    from algoperf import terminal
    from algoperf.tuning import local, overview, slurm
    from algoperf.tuning.study import (
        QUALIFICATION_SET,
        Study,
        default_name,
        plan_study,
        scored_workloads,
    )

    flavor, name, trials = get_flavor(f["flavor"]), f["experiment_name"], f["num_tuning_trials"]
    workloads = list(QUALIFICATION_SET) if f["qualification"] else scored_workloads(flavor)
    if f["workload"] is not None:
        workloads = f.names("workload")
    template = trial_flags.to_request(
        f,
        workload=workloads[0],
        experiment_name=default_name(submission) if name is None else name,
        num_tuning_trials=(1 if is_self else TRIALS_PER_STUDY) if trials is None else trials,
    )
    studies = 1 if f["qualification"] and not is_self else flavor.studies
    study = Study(template, workloads, f["studies"] or studies)

    if f["status"] or f["dry_run"]:
        shown = (
            overview.status(study) if f["status"] else overview.dry_run(study, f["parallel"] or 1)
        )
        terminal.say(shown)
        return 0
    options = slurm.parse_options(f["sbatch_options"]) if f["slurm"] else None
    if options is not None:
        count = slurm.submit(plan_study(study), options, f["parallel"])
        terminal.say(f"{count} trials submitted. To see where they stand, add --status.")
        return 0
    slots = local.share_out(f["parallel"] or 1, study.gpus)
    results = local.run_locally(plan_study(study), slots)
    terminal.say(overview.status(study))
    if not all(each and each.is_final for each in results):
        return 1
    terminal.say(f"For a report: algoperf report {shlex.quote(str(study.folder))}")
    return 0
