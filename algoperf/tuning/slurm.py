"""Runs planned trials as Slurm arrays, one for each workload, through submitit."""

import functools
import itertools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from algoperf import terminal
from algoperf.errors import InputError
from algoperf.files import replacing
from algoperf.ranks.place import Place
from algoperf.run import checkpoint, crew, launch, result
from algoperf.run.plan import TrialPlan
from algoperf.run.process import in_fresh_process, stop_signals
from algoperf.tuning import locks
from algoperf.tuning.experiment import run_trial
from algoperf.tuning.local import label, send_output_to

# A trial that needs longer saves on the signal, and puts its job back in the queue.
DEFAULT_OPTIONS = {"time": "240", "signal": "USR1@120", "requeue": True}
OWN_OPTIONS = ("array", "output", "error", "wrap")


def parse_options(text: str) -> dict[str, Any]:
    """Takes sbatch's long options, as `--name=value` or `--name`."""
    if shutil.which("sbatch") is None:
        raise InputError("--slurm needs Slurm's sbatch, which is not on the PATH.")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--sbatch_options: {error}.") from None
    options = dict(DEFAULT_OPTIONS)
    for word in words:
        found = re.fullmatch(r"--([a-z][-a-z]*)(?:=(.+))?", word)
        if not found or found[1] in OWN_OPTIONS:
            raise InputError(
                f"--sbatch_options cannot take {word!r}. Write long options as in "
                f"'--partition=gpu --exclusive', other than {', '.join(OWN_OPTIONS)}."
            )
        options[found[1].replace("-", "_")] = found[2] or True
    return options


def submit(plans: Sequence[TrialPlan], options: dict[str, Any], parallel: int | None) -> int:
    """Leaves out the trials that are finished, running or queued. Returns how many it submitted."""
    import submitit

    if re.search(r"[%\\\n]", str(plans[0].folder)):
        raise InputError(f"Slurm cannot log to {plans[0].folder}. Use a path without % and \\.")
    waiting = queued(plan.folder for plan in plans)
    left = [plan for plan in plans if plan.folder not in waiting and _is_idle(plan)]
    for workload, group in itertools.groupby(left, lambda plan: plan.workload):
        own = list(group)
        # Slurm's files go where scorers do not look.
        executor = submitit.SlurmExecutor(own[0].folder.parent / ".slurm")
        executor.update_parameters(
            job_name=f"algoperf-{workload}",
            wckey=None,
            stderr_to_stdout=True,
            array_parallelism=parallel or len(own),
            additional_parameters=options,
            # From Slurm 22.05 to 23.02, srun does not take this one over from sbatch.
            srun_args=[f"--cpus-per-task={n}" for n in [options.get("cpus_per_task")] if n],
        )
        try:
            jobs = executor.map_array(_job, own)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"sbatch refused the jobs for {workload}: {error}") from None
        for plan, job in zip(own, jobs, strict=True):
            with replacing(_job_file(plan.folder)) as file:
                file.write(job.job_id.encode())
        terminal.say(f"{workload}: job {jobs[0].job_id.partition('_')[0]}, {len(own)} trials")
    return len(left)


def queued(trials: Iterable[Path]) -> set[Path]:
    """Returns the trials whose jobs Slurm has yet to finish."""
    jobs = {trial: path.read_text() for trial in trials if (path := _job_file(trial)).exists()}
    if not jobs or shutil.which("squeue") is None:
        return set()
    listed = subprocess.run(
        ["squeue", "--all", "--array", "--noheader", "--format=%i"], capture_output=True, text=True
    )
    if listed.returncode:
        raise ConnectionError(f"squeue failed: {listed.stderr.strip()}")
    alive = set(listed.stdout.split())
    return {trial for trial, job in jobs.items() if job in alive}


def _job_file(trial: Path) -> Path:
    return trial.with_name(f".{trial.name}.job")


def _is_idle(plan: TrialPlan) -> bool:
    return result.read_if_final(plan) is None and not locks.is_running(plan.folder)


def _own_job() -> str:
    """One task of an array has the array's own id, which would name them all."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _job(plan: TrialPlan) -> None:
    """What each task of a job runs. After a preemption, Slurm itself starts it again."""
    place, saved_before = Place.from_environment(), checkpoint.steps(plan.folder)[:1]
    if result.read_if_final(plan):
        return
    send_output_to(plan.folder)
    with stop_signals() as received:
        if place.size == 1:
            outcome = run_trial(plan, functools.partial(in_fresh_process, launch.on_this_node))
        else:
            (outcome,) = crew.together(
                place, plan.folder, plan.options.rank_timeout, lambda run: [run_trial(plan, run)]
            )
    if place.rank:
        return
    terminal.say(f"{label(plan.folder)}: {outcome.verdict()}")
    # A job that got nowhere would get nowhere again.
    has_moved_on = checkpoint.steps(plan.folder)[:1] > saved_before
    if outcome.status == "interrupted" and signal.SIGUSR1 in received and has_moved_on:
        subprocess.run(["scontrol", "requeue", _own_job()], check=True)
    elif not outcome.is_final:
        sys.exit(1)
