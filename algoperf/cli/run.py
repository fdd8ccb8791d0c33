"""`algoperf run`, which `submission_runner.py` also is."""

import dataclasses
import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from algoperf.cli.flags import Flags
from algoperf.errors import InputError
from algoperf.workload.flavors import FLAVORS

USAGE = """
    usage: algoperf run -w WORKLOAD -s SUBMISSION [flags]

    Trains a submission until it reaches the workload's validation target or spends its budget.
    Example: algoperf run -w wmt -s shampoo
"""


def define_flags() -> Flags:
    f = Flags(USAGE)
    f.section("What to run")
    f.string("workload w", None, "A name from `algoperf list`.")
    f.string("submission_path s", None, "A shipped algorithm's name, or any .py file.")
    f.choice("framework f", None, ["jax", "pytorch"], "Default: the file's; for a name, JAX.")
    f.string("data_dir", None, "Data from `algoperf prepare`. Default: built-in generated data.")
    f.choice("scale", None, ["mini", "full"], "Default: the data's; mini without --data_dir.")
    f.choice("flavor", "v1.0", list(FLAVORS), "The version of the rules.")
    f.describe("--config.FIELD=VALUE", "Overrides a setting: step_hint, target, batch_size, ...")
    f.section("Tuning")
    f.choice("tuning_ruleset", "external", ["external", "self"], "Who picks hyperparameters.")
    f.string("tuning_search_space t", None, "A JSON file. Default: the submission's own.")
    f.integer("num_tuning_trials", 1, "How many trials the study has.")
    f.integer("hparam_start_index", None, "The first trial that this job runs, from 0.")
    f.integer("hparam_end_index", None, "The trial before which this job stops.")
    f.integer("rng_seed", None, "Any integer. Default: a new one, which is recorded.")
    f.section("When to stop")
    f.integer("max_global_steps m", None, "Stop after so many steps.", least=0)
    f.boolean("train_to_test_target", False, "Go on to the test target, as official runs do.")
    f.boolean("skip_evals", False, "Never evaluate.")
    f.section("Output")
    f.string("experiment_dir", "experiment_runs", "The folder that holds experiments.")
    f.string("experiment_name e", None, "This one's folder in it. Default: a fresh name.")
    f.boolean("append_timestamp", False, "Add the date and time to that name.")
    f.boolean("overwrite", False, "Replace the trials that are there.")
    f.boolean("resume_last_run", False, "Go on with the trials that are there.")
    f.boolean("save_checkpoints", True, "Save at each evaluation and at the end.")
    f.boolean("save_intermediate_checkpoints", True, "If false, keep only the newest.")
    f.integer("log_norms_every", 0, "Log each tensor's norms every so many steps.", least=0)
    f.section("Speed")
    f.integer("micro_batches", 1, "Parts that the shared train step cuts a batch into.", least=1)
    f.boolean("torch_compile", None, "Default: true, except at mini scale on a CPU.")
    f.boolean("set_pytorch_max_split_size", False, "Limit PyTorch's GPU blocks to 256 MB.")
    f.boolean("profile", False, "Print where each trial's time went.")
    f.boolean("capture_jax_trace", False, "Save the framework's trace in the trial's folder.")
    f.section("For official command lines")
    f.integer("pytorch_eval_num_workers", 0, "Has no effect: evaluation needs no workers.", least=0)
    f.string("imagenet_v2_data_dir", None, "For ImageNet, it must be the same as --data_dir.")
    f.string("librispeech_tokenizer_vocab_path", "", "Optional: the data holds its tokenizer.")
    f.boolean("use_wandb", False, "Refused if true: logs are CSV and TensorBoard files.")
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
    workload, submission = f.required("workload"), f.required("submission_path")
    if f["use_wandb"]:
        raise InputError("--use_wandb is not supported. The trial's folder has TensorBoard events.")
    if f["set_pytorch_max_split_size"]:
        given = os.environ.get("PYTORCH_CUDA_ALLOC_CONF")
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ",".join(
            filter(None, [given, "max_split_size_mb:256"])
        )

    from algoperf.run.plan import TrialOptions
    from algoperf.tuning.experiment import run_experiment
    from algoperf.tuning.request import Request

    name = experiment_name(f)
    given_flags: dict[str, Any] = f.as_dict() | {
        "experiment_name": name,
        "self_tuning": f["tuning_ruleset"] == "self",
    }
    options = TrialOptions(
        **{x.name: given_flags[x.name] for x in dataclasses.fields(TrialOptions)}
    )
    request = Request(
        workload=workload,
        submission_path=submission,
        framework=f["framework"],
        scale=f["scale"],
        flavor=f["flavor"],
        data_dir=f.path("data_dir"),
        overrides=f.overrides,
        tuning_search_space=f.path("tuning_search_space"),
        num_tuning_trials=f["num_tuning_trials"],
        hparam_start_index=f["hparam_start_index"],
        hparam_end_index=f["hparam_end_index"],
        rng_seed=f["rng_seed"],
        experiment_dir=f.path("experiment_dir") or Path(),
        experiment_name=name,
        overwrite=f["overwrite"],
        resume_last_run=f["resume_last_run"],
        options=options,
        flags=given_flags,
    )
    statuses = {result.status for result in run_experiment(request)}
    return 1 if statuses & {"failed", "interrupted"} else 0
