"""The flags that `run` and `study` share, and the request that they make."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from algoperf.cli.flags import Flags
from algoperf.workload.flavors import FLAVORS

if TYPE_CHECKING:
    from algoperf.tuning.request import Request


def define_submission(f: Flags) -> None:
    f.string(
        "submission_path s", None, "A shipped algorithm, a .py file, or submission.py's folder."
    )
    f.choice("framework f", None, ["jax", "pytorch"], "Default: the file's; for a name, JAX.")
    f.choice("scale", None, ["mini", "full"], "Default: the data's; mini without --data_dir.")
    f.choice("flavor", "v1.0", list(FLAVORS), "The version of the rules.")
    f.describe("--config.FIELD=VALUE", "Overrides a setting: step_hint, target, batch_size, ...")
    f.string("workload_targets", None, "A file from `algoperf targets`, for the target to reach.")
    f.section("Tuning")
    f.choice("tuning_ruleset", "external", ["external", "self"], "Who picks hyperparameters.")
    f.string("tuning_search_space t", None, "A JSON file. Default: the submission's own.")


def define_stopping(f: Flags) -> None:
    f.section("When to stop")
    f.integer("max_global_steps m", None, "Stop after so many steps.", least=0)
    f.boolean("train_to_test_target", False, "Go on to the test target, as official runs do.")
    f.boolean("stop_when_beaten", False, "Stop a trial that can no longer beat its study's best.")
    f.boolean("skip_evals", False, "Never evaluate.")
    f.section("Output")
    f.string("experiment_dir", "experiment_runs", "The folder that holds experiments.")
    f.boolean("overwrite", False, "Replace the trials that are there.")


def define_saving_and_speed(f: Flags, *, keeps_checkpoints: bool) -> None:
    f.boolean("save_checkpoints", True, "Save at each evaluation, on a signal and at the end.")
    f.integer("checkpoint_every", 600, "Also save after so many seconds of wall time.", least=1)
    f.boolean(
        "save_intermediate_checkpoints", keeps_checkpoints, "If false, keep only the last two."
    )
    f.integer("log_norms_every", 0, "Log each tensor's norms every so many steps.", least=0)
    f.boolean("use_wandb", False, "Also log to Weights & Biases.")
    f.section("Devices and speed")
    f.integer(
        "processes",
        None,
        "How many ranks to start for a trial. Default: one for each GPU in PyTorch, else one.",
        least=1,
    )
    f.integer("rank_timeout", 900, "End a trial whose ranks stand still so many seconds.", least=5)
    f.integer("micro_batches", 1, "Parts that the shared train step cuts a batch into.", least=1)
    f.choice("precision", "float32", ["float32", "bf16"], "Of training's matrix products.")
    f.boolean("torch_compile", None, "Default: true, except at mini scale on a CPU.")
    f.boolean("set_pytorch_max_split_size", False, "Limit PyTorch's GPU blocks to 256 MB.")
    f.boolean("profile", False, "Print where each trial's time went.")
    f.boolean("capture_jax_trace", False, "Save the framework's trace in the trial's folder.")


def to_request(f: Flags, **resolved: Any) -> "Request":
    """`resolved` has the values that the command worked out, in place of its flags'."""
    # Imported here so that --help stays light.
    from algoperf.run.plan import TrialOptions
    from algoperf.tuning.request import Request

    if f["set_pytorch_max_split_size"]:
        parts = os.environ.get("PYTORCH_CUDA_ALLOC_CONF"), "max_split_size_mb:256"
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ",".join(filter(None, parts))
    given = f.as_dict() | resolved | {"self_tuning": f["tuning_ruleset"] == "self"}
    values: dict[str, Any] = given | {
        "data_dir": f.path("data_dir"),
        "tuning_search_space": f.path("tuning_search_space"),
        "workload_targets": f.path("workload_targets"),
        "experiment_dir": f.path("experiment_dir") or Path(),
        "overrides": f.overrides,
        "options": TrialOptions(
            **{x.name: given[x.name] for x in dataclasses.fields(TrialOptions)}
        ),
        "flags": given,
    }
    names = (field.name for field in dataclasses.fields(Request))
    return Request(**{name: values[name] for name in names if name in values})
