"""`--use_wandb`: the logs' rows, also sent to Weights & Biases."""

import hashlib
import importlib.util
import os
import threading
from collections.abc import Mapping

from algoperf.errors import InputError
from algoperf.run.plan import TrialPlan


def require() -> None:
    if importlib.util.find_spec("wandb") is None:
        raise InputError(
            "--use_wandb needs the package wandb. In the algoperf folder, run: "
            "pip install '.[wandb]'"
        )


class WandbLog:
    """Rows wait for `flush`, which the loop calls off the clock."""

    def __init__(self, plan: TrialPlan) -> None:
        import wandb

        before, (group, workload, trial) = set(threading.enumerate()), _names(plan)
        # A resumed trial goes on in the same run. One that starts anew is another.
        first_start = (plan.folder / "meta_data_0.json").read_bytes()
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "algoperf"),
            id=hashlib.sha256(first_start).hexdigest()[:16],
            resume="allow",
            group=group,
            name=f"{workload}/{trial}",
            dir=plan.folder,
            config=plan.flags | {"hyperparameters": plan.hyperparameters},
        )
        self._run.define_metric("*", step_metric="global_step")
        self._waiting: list[dict[str, float | str]] = []
        self.threads = [thread.name for thread in set(threading.enumerate()) - before]

    def append(self, row: Mapping[str, float | str], step: int) -> None:
        self._waiting.append({**row, "global_step": step})

    def flush(self) -> None:
        for row in self._waiting:
            self._run.log(row)
        self._waiting.clear()

    def close(self) -> None:
        self.flush()
        self._run.finish()


def _names(plan: TrialPlan) -> tuple[str, str, str]:
    return str(plan.flags.get("experiment_name")), plan.folder.parent.name, plan.folder.name
