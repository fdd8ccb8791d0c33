"""What the tests share: a tiny model, a small corpus, and ways to run the command line."""

import csv
import dataclasses
import hashlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import resolve
from algoperf.workload.workload import Workload
from workloads.datasets.language import Language

ROOT = Path(__file__).resolve().parents[1]
FRAMEWORKS = ["jax", "pytorch"]
TINY = {
    "model.vocab_size": "128",
    "model.max_length": "64",
    "model.width": "16",
    "model.heads": "2",
    "model.mlp_width": "16",
    "model.layers": "1",
    "batch_size": "8",
    "eval_batch_size": "8",
}
TINY_FLAGS = [f"--config.{name}={value}" for name, value in TINY.items()]

IDLE_SUBMISSION = """
def get_batch_size(workload_name):
    return 128

def init_optimizer_state(workload, model_params, model_state, hyperparameters, rng):
    return None

def data_selection(workload, input_queue, *others):
    return None

def update_params(current_param_container, model_state, optimizer_state, **others):
    return optimizer_state, current_param_container, model_state
"""


def shared(relative):
    """Returns reference material that lies beside the checkout, or skips the test."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the reference material ../shared/{relative}")
    return path


def tiny_workload(framework, name="wmt", **overrides):
    definition = get_definition(name)
    changes = TINY | {key.replace("__", "."): str(value) for key, value in overrides.items()}
    settings = resolve(definition, "mini", V1_0, overrides=changes)
    return Workload(definition, framework, "mini", V1_0, settings)


def sentence_pairs(count, seed=1):
    language = Language(seed)
    return [language.pair(most_joined=1) for _ in range(count)]


def write_corpus(folder, train=300, validation=21, test=10):
    folder.mkdir(parents=True, exist_ok=True)
    pairs = iter(sentence_pairs(train + validation + test))
    for stem, count in {"train": train, "val": validation, "test": test}.items():
        sides = zip(*(next(pairs) for _ in range(count)), strict=True)
        for ending, lines in zip(("de", "en"), sides, strict=True):
            (folder / f"{stem}.{ending}").write_bytes("".join(f"{x}\n" for x in lines).encode())
    return folder


def write_submission(path, source=""):
    """Writes a submission that does nothing, but for what `source` defines anew."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(IDLE_SUBMISSION + textwrap.dedent(source))
    return path


def to_numpy(tensor):
    return tensor.detach().cpu().numpy() if hasattr(tensor, "detach") else np.asarray(tensor)


def python(*arguments, env=None, cwd=None, timeout=600):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


@dataclasses.dataclass
class Outcome:
    code: int
    out: str
    err: str
    folder: Path  # The experiment's.

    def trial(self, number=1):
        (path,) = self.folder.glob(f"*/trial_{number}")
        return path

    def json(self, name, trial=1):
        return json.loads((self.trial(trial) / name).read_text())

    @property
    def result(self):
        return self.json("result.json")

    def rows(self, name="eval_measurements.csv", trial=1):
        with (self.trial(trial) / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def column(self, name, trial=1):
        return [float(row[name]) for row in self.rows(trial=trial)]

    def weights(self, trial=1):
        """All arrays of the newest checkpoint."""
        paths = self.trial(trial).glob("checkpoint_*")
        with np.load(max(paths, key=lambda path: int(path.name.split("_")[1]))) as arrays:
            return [arrays[name].tobytes() for name in arrays if name != "header"]

    def assert_refused(self, *words):
        assert self.code == 2, self.out + self.err
        assert "Traceback" not in self.err
        for word in words:
            assert str(word) in self.err


def repeatable(outcome):
    """All of a trial that must not depend on when, and in how many goes, it ran."""

    def timeless(row):
        left_out = ("accumulated_", "score", "total_duration", "preemption_count")
        return {name: value for name, value in row.items() if not name.startswith(left_out)}

    logs = [outcome.rows(name) for name in ("measurements.csv", "eval_measurements.csv")]
    ending = [outcome.result[name] for name in ("status", "global_step", "best_metric")]
    digests = [hashlib.sha256(array).hexdigest() for array in outcome.weights()]
    return [[*map(timeless, rows)] for rows in logs], ending, digests
