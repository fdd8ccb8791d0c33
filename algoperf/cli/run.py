"""`algoperf run`, which `submission_runner.py` also is."""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from algoperf.cli import trial_flags
from algoperf.cli.flags import Flags
from algoperf.errors import InputError

USAGE = """
    usage: algoperf run -w WORKLOAD -s SUBMISSION [flags]

    Trains a submission until it reaches the workload's validation target or spends its budget.
    Example: algoperf run -w wmt -s shampoo
"""


def define_flags() -> Flags:
    f = Flags(USAGE)
    f.section("What to run")
    f.string("workload w", None, "A name from `algoperf list`.")
    f.string("data_dir", None, "Data from `algoperf prepare`. Default: built-in generated data.")
    trial_flags.define_submission(f)
    f.integer("num_tuning_trials", 1, "How many trials the study has.")
    f.integer("hparam_start_index", None, "The first trial that this job runs, from 0.")
    f.integer("hparam_end_index", None, "The trial before which this job stops.")
    f.integer("rng_seed", None, "Any integer. Default: a new one, which is recorded.")
    trial_flags.define_stopping(f)
    f.string("experiment_name e", None, "This one's folder in it. Default: a fresh name.")
    f.boolean("append_timestamp", False, "Add the date and time to that name.")
    f.boolean("resume_last_run", False, "Go on with the trials that are there.")
    trial_flags.define_saving_and_speed(f, keeps_checkpoints=True)
    f.section("For official command lines")
    f.integer("pytorch_eval_num_workers", 0, "Has no effect: evaluation needs no workers.", least=0)
    f.string("imagenet_v2_data_dir", None, "For ImageNet, it must be the same as --data_dir.")
    f.string("librispeech_tokenizer_vocab_path", "", "Optional: the data holds its tokenizer.")
    return f


def experiment_name(f: Flags) -> str:
    stamp = time.strftime("%Y-%m-%d-%H-%M-%S")
    if f["experiment_name"] is not None:
        return str(f["experiment_name"]) + (f"-{stamp}" if f["append_timestamp"] else "")
    if f["resume_last_run"]:
        raise InputError("--resume_last_run needs the run's --experiment_name.")
    return f"{Path(f['submission_path']).stem}-{stamp}-{secrets.token_hex(2)}"


def main(arguments: Sequence[str]) -> int:
    f = define_flags()
    f.parse(arguments)
    f.required("workload")
    f.required("submission_path")

    from algoperf.tuning.experiment import run_experiment

    results = run_experiment(trial_flags.to_request(f, experiment_name=experiment_name(f)))
    return 0 if all(result.is_final for result in results) else 1
