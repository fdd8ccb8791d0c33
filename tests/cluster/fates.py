"""A submission that trains with Shampoo, and on one rank meets the fate in a file beside it."""

import time

from tests.support import Outcome

SOURCE = """
import os, signal, time
from pathlib import Path

from reference_algorithms.paper_baselines.shampoo.{framework}.submission import *

take_step, FATE = update_params, Path(__file__).with_name("fate")


def update_params(global_step, **others):
    rank, step, fate = FATE.read_text().split() if FATE.exists() else (None, None, None)
    if (rank, step) == (os.environ.get("RANK", "0"), str(global_step)):
        FATE.unlink()
        FATE.with_name("met").write_text(str(time.time()))
        exec(FATES[fate])
    return take_step(global_step=global_step, **others)


FATES = {{
    "die": "os.kill(os.getpid(), signal.SIGKILL)",
    "die_with_parent": "os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)",
    "freeze": "os.kill(os.getpid(), signal.SIGSTOP)",
    "hang": "time.sleep(600)",
    "raise": "1 / 0",
    "signal": "os.kill(os.getpid(), signal.SIGUSR1)",
}}
"""


class Fated:
    """Runs of 40 steps on MNIST."""

    def __init__(self, folder, framework):
        self.folder, self.path = folder, folder / "fated" / "submission.py"
        self.path.parent.mkdir()
        self.path.write_text(SOURCE.format(framework=framework))
        self.path.with_name("tuning_search_space.json").write_text('[{"grad_clip": 0.5}]')
        self._flags = f"-w mnist -f {framework} -s {self.path} --experiment_dir {folder}"

    def flags(self, name, *more):
        sizes = "--config.step_hint=40 --config.eval_period=10 --config.eval_examples=50"
        common = f"run {self._flags} {sizes} --rng_seed=1 --resume_last_run -e {name}"
        return [*common.split(), *more]

    def doom(self, rank, step, fate):
        self.path.with_name("fate").write_text(f"{rank} {step} {fate}")

    def seconds_since_doom(self):
        return time.time() - float(self.path.with_name("met").read_text())

    def outcome(self, name):
        return Outcome(0, "", "", self.folder / name)
