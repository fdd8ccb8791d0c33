"""What is written once as a trial starts: its hyperparameters, flags and surroundings."""

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

import algoperf
from algoperf.backend import FRAMEWORKS
from algoperf.files import write_json
from algoperf.run.plan import TrialPlan
from algoperf.run.result import FORMAT_VERSION
from algoperf.workload.workload import Workload


def resumes_so_far(folder: Path) -> int:
    return len(list(folder.glob("meta_data_*.json")))


def write_metadata(plan: TrialPlan, workload: Workload, resumes: int) -> None:
    if plan.hyperparameters is not None:
        write_json(plan.folder / "hparams.json", plan.hyperparameters)
    write_json(plan.folder / f"flags_{resumes}.json", plan.flags)
    public = {
        f"workload.{name}": value
        for name, value in vars(workload).items()
        if not name.startswith("_") and isinstance(value, int | float | str)
    }
    library = FRAMEWORKS[plan.source.framework]
    ours = {
        "format_version": FORMAT_VERSION,
        "algoperf_version": algoperf.__version__,
        f"{library}_version": metadata.version(library),
        "trial_seed": plan.seed,
    }
    everything = public | plan.identity() | ours | _git_state() | _machine(workload)
    write_json(plan.folder / f"meta_data_{resumes}.json", everything)


def _git_state() -> dict[str, str | None]:
    """Of the algoperf checkout. An installed package has none."""
    root, commit, branch = Path(algoperf.__file__).parents[1], None, None
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        try:
            commit, branch = subprocess.check_output(
                command, text=True, stderr=subprocess.DEVNULL
            ).split()
        except (OSError, subprocess.CalledProcessError):
            commit = branch = None
    return {"git_commit_hash": commit, "git_branch": branch}


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()


def _machine(workload: Workload) -> dict[str, Any]:
    memory, devices = psutil.virtual_memory(), workload.backend.devices()
    gpus = {"gpu_model_name": devices[0], "gpu_count": len(devices), "gpu.count": len(devices)}
    return {
        "os_platform": platform.platform(),
        "python_version": platform.python_version(),
        "python_compiler": platform.python_compiler(),
        "cpu_model_name": _cpu_name(),
        "cpu_count": os.cpu_count(),
        "mem.total": memory.total,
        "mem.available": memory.available,
        "mem.used": memory.used,
        "mem.percent_used": memory.percent,
        **({} if workload.backend.on_cpu() else gpus),
    }
