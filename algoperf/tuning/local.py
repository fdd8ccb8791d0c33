"""Runs planned trials on this machine, each in a fresh process, and several at once if asked."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from algoperf import terminal
from algoperf.errors import InputError
from algoperf.run import launch, result
from algoperf.run.plan import TrialPlan
from algoperf.run.process import Child, on_stop_signal
from algoperf.tuning.experiment import run_trial
from algoperf.tuning.locks import TrialIsRunningError

OUTPUT = "output.log"


class Slot(NamedTuple):
    """One trial's share of the machine. Nothing listed means all of it."""

    gpus: Sequence[str] = ()
    cores: Sequence[int] = ()


def share_out(parallel: int, gpus: int) -> list[Slot]:
    if parallel == 1:
        return [Slot()]
    if gpus % parallel:
        raise InputError(
            f"--parallel={parallel} does not divide the {gpus} GPUs, and times compare only on "
            "equal shares."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = (visible.split(",") if visible else [*map(str, range(gpus))])[:gpus]
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

    def part(items: list[Any], index: int) -> list[Any]:
        count = len(items) // parallel
        return items[index * count : (index + 1) * count]

    return [Slot(part(names, index), part(cores, index)) for index in range(parallel)]


def run_locally(
    plans: Sequence[TrialPlan], slots: Sequence[Slot] = (Slot(),)
) -> list[result.Result | None]:
    """Returns a result for each plan, or None if it was refused, runs elsewhere or never began."""
    pool = _Pool(slots, plans)
    with on_stop_signal(pool.stop), ThreadPoolExecutor(len(slots)) as threads:
        try:
            return list(threads.map(pool.run, plans))
        except BaseException:
            pool.kill()
            raise


class _Pool:
    def __init__(self, slots: Sequence[Slot], plans: Sequence[TrialPlan]) -> None:
        self._free = queue.SimpleQueue[Slot]()
        for slot in slots:
            self._free.put(slot)
        self._children: set[Child] = set()
        self._is_stopping, self._total, self._ended = False, len(plans), 0
        self._names_submission = len({plan.folder.parents[2] for plan in plans}) > 1
        self._saying = threading.Lock()

    def stop(self, number: int) -> None:
        self._is_stopping = True
        for child in list(self._children):
            child.stop()

    def kill(self) -> None:
        self._is_stopping = True
        for child in list(self._children):
            child.process.kill()

    def run(self, plan: TrialPlan) -> result.Result | None:
        if (outcome := result.read_if_final(plan)) or self._is_stopping:
            self._count(None)
            return outcome
        name = label(plan.folder)
        if self._names_submission:
            name = f"{plan.folder.parents[2].name}/{name}"
        try:
            outcome = run_trial(plan, self._in_a_slot)
        except TrialIsRunningError:
            self._count(f"{name}: left to the process that is running it.")
        except InputError as error:
            self._count(f"{name}: refused: {error}")
        else:
            more = f" See {plan.folder / OUTPUT}" if outcome.status == "failed" else ""
            self._count(f"{name}: {outcome.verdict()}{more}")
        return outcome

    def _count(self, line: str | None) -> None:
        with self._saying:
            self._ended += 1
            if line:
                terminal.say(f"[{self._ended}/{self._total}] {line}")

    def _in_a_slot(self, plan: TrialPlan) -> result.Result:
        with contextlib.ExitStack() as resources:
            slot = self._free.get()
            resources.callback(self._free.put, slot)
            if slot.cores:  # Of this thread alone, and so of the process that it starts.
                os.sched_setaffinity(0, slot.cores)
            self._children.add(child := Child(_run, plan, slot))
            resources.callback(self._children.discard, child)
            if self._is_stopping:
                child.stop()
            outcome: result.Result = child.outcome()
            return outcome


def label(trial: Path) -> str:
    return "/".join(trial.parts[-3:])


def send_output_to(trial: Path) -> None:
    """This process's, and that of the ones it starts."""
    trial.mkdir(exist_ok=True)
    with (trial / OUTPUT).open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())


def _run(plan: TrialPlan, slot: Slot) -> result.Result:
    if slot.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(slot.gpus)
    send_output_to(plan.folder)
    return launch.on_this_node(plan)
