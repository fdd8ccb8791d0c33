"""What is written once as a trial starts: its hyperparameters, flags and surroundings."""

import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

import algoperf
from algoperf.data.threads import WORKERS
from algoperf.files import write_json
from algoperf.ranks import team
from algoperf.run import provenance
from algoperf.run.plan import TrialPlan
from algoperf.run.result import FORMAT_VERSION
from algoperf.workload.workload import Workload

# Besides the framework, the libraries whose versions can change a result.
LIBRARIES = {"jax": ("jax", "jaxlib", "flax", "optax", "numpy"), "pytorch": ("torch", "numpy")}


def resumes_so_far(folder: Path) -> int:
    return len(list(folder.glob("meta_data_*.json")))


def write_metadata(plan: TrialPlan, workload: Workload, resumes: int) -> None:
    """All ranks call it together, and rank 0 writes."""
    ranks, source = team.current(), plan.source
    places = ranks.gather((ranks.place.local_rank, platform.node()))
    if ranks.rank:
        return
    if not resumes:
        provenance.copy_submission(source, plan.submission_files, plan.folder)
    if plan.hyperparameters is not None:
        write_json(plan.folder / "hparams.json", plan.hyperparameters)
    write_json(plan.folder / f"flags_{resumes}.json", plan.flags)
    public = {
        f"workload.{name}": value
        for name, value in vars(workload).items()
        if not name.startswith("_") and isinstance(value, int | float | str)
    }
    hosts = [host for local_rank, host in places if local_rank == 0]
    ours = {
        "format_version": FORMAT_VERSION,
        "algoperf_version": algoperf.__version__,
        **{f"{name}_version": metadata.version(name) for name in LIBRARIES[source.framework]},
        "higher_is_better": workload.definition.higher_is_better,
        "trial_seed": plan.seed,
        "algorithm": source.name if source.algorithm else None,
        "submission_files": provenance.fingerprints(source, plan.submission_files),
        "process_count": ranks.size,
        "node_count": len(hosts),
        "hosts": hosts,
        "slurm_job_id": os.environ.get("SLURM_JOB_ID"),
        "start_time": time.time(),
    }
    everything = public | plan.identity() | ours | provenance.code_state() | _machine(workload)
    write_json(plan.folder / f"meta_data_{resumes}.json", everything)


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
        "cpu_threads": os.environ.get("OMP_NUM_THREADS") or WORKERS,
        "device_count": len(devices),
        "mem.total": memory.total,
        "mem.available": memory.available,
        "mem.used": memory.used,
        "mem.percent_used": memory.percent,
        **({} if workload.backend.on_cpu() else gpus),
    }
