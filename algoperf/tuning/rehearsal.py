"""A few steps of a real run, and the second half of them again from its checkpoint."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from algoperf.errors import InputError
from algoperf.run import checkpoint, result

STEPS, RESUMED_STEP = 8, 4
# Of the distance that the weights moved. It leaves room for GPUs, which do not repeat exactly.
TOLERANCE = 1e-3
SHORT_RUN = [
    f"--max_global_steps={STEPS}",
    f"--config.eval_period={RESUMED_STEP}",
    "--config.eval_examples=8",
    "--config.target=None",
    "--rng_seed=0",
    "--notorch_compile",
]


def rehearse(workload: str, flags: list[str]) -> Iterator[str]:
    """Yields what went well. Raises InputError at what did not."""
    with tempfile.TemporaryDirectory(prefix="algoperf-check-") as folder:
        flags = [f"--workload={workload}", *flags, *SHORT_RUN, f"--experiment_dir={folder}"]
        trial = _run([*flags, "--experiment_name=unbroken"], Path(folder, "unbroken"))
        middle, end = _weights(trial, RESUMED_STEP), _weights(trial, STEPS)
        if not (moved := np.linalg.norm(end - middle)):
            raise InputError(f"the weights at step {STEPS} are those of step {RESUMED_STEP}.")
        yield f"{STEPS} steps, with evaluations and checkpoints"

        (trial / result.FILE_NAME).unlink()
        (trial / f"{checkpoint.PREFIX}{STEPS}").unlink()
        shutil.move(Path(folder, "unbroken"), Path(folder, "resumed"))
        flags += ["--experiment_name=resumed", "--resume_last_run"]
        resumed = _weights(_run(flags, Path(folder, "resumed")), STEPS)
        if (error := np.linalg.norm(resumed - end) / moved) > TOLERANCE:
            raise InputError(
                f"resumed at step {RESUMED_STEP} in a fresh process, the run ends at other weights "
                f"(off by {error:.1%} of the way). Some state is not in the checkpoint: look for "
                "global variables, closures and unseeded random numbers, and keep what they hold "
                "in the optimizer state."
            )
        yield "a resume in a fresh process ends at the same weights"


def _run(flags: list[str], experiment: Path) -> Path:
    command = [sys.executable, "-m", "algoperf", "run", *flags]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        which = "the resumed run" if "--resume_last_run" in flags else "the run"
        raise InputError(f"{which} ended with code {done.returncode}:\n{done.stderr.strip()}")
    (path,) = experiment.glob(f"*/trial_1/{result.FILE_NAME}")
    outcome = json.loads(path.read_bytes())
    if outcome["status"] == "diverged":
        raise InputError(f"the weights are not finite at step {outcome['global_step']}.")
    if outcome["global_step"] < STEPS:
        raise InputError(f"the submission ended its run at step {outcome['global_step']}.")
    return path.parent


def _weights(trial: Path, step: int) -> np.ndarray:
    """Returns a checkpoint's parameters as one vector."""
    with np.load(trial / f"{checkpoint.PREFIX}{step}") as arrays:
        params = dict(json.loads(arrays["header"].tobytes())["state"]["items"])["params"]
        found = [(arrays[node["array"]], node["details"]["dtype"]) for node in _tensors(params)]
    return np.concatenate(
        [x.ravel().view(dtype) for x, dtype in found if dtype.startswith("float")], dtype=float
    )


def _tensors(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("kind") == "tensor":
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _tensors(child)
