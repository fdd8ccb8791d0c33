"""Runs a trial to its end, and records how it ended, whatever happens."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable

from algoperf import terminal
from algoperf.allocator import collector_paused
from algoperf.errors import InputError
from algoperf.run import memory
from algoperf.run.display import show_profile
from algoperf.run.failures import describe, trace_of
from algoperf.run.plan import TrialPlan
from algoperf.run.process import on_stop_signal
from algoperf.run.result import Result
from algoperf.run.trial import Trial


def run(plan: TrialPlan, now: Callable[[], float] = time.monotonic) -> Result:
    """On one of several ranks errors are raised instead, and the ranks' leader records them."""
    result, is_batch_too_large = _attempt(Trial(plan, now))
    if is_batch_too_large:
        terminal.warn(f"{result.error} Trying smaller parts of it.")
        with on_stop_signal(_give_up):
            advice = memory.what_would_fit(plan)
        result = dataclasses.replace(result, error=f"{result.error} {advice}")
        result.write(plan)
    return result


def _give_up(signal_number: int) -> None:
    raise KeyboardInterrupt


def _attempt(trial: Trial) -> tuple[Result, bool]:
    plan, error, is_batch_too_large = trial.plan, None, False
    try:
        with contextlib.ExitStack() as resources:
            resources.enter_context(on_stop_signal(trial.interrupt))
            resources.enter_context(memory.within_the_machine(trial.backend.on_cpu()))
            with collector_paused():
                trial.set_up(resources)
            stopped_by = trial.train()
    except (Exception, SystemExit, KeyboardInterrupt) as cause:
        if isinstance(cause, InputError) or trial.ranks.size > 1:
            raise
        with contextlib.suppress(Exception):  # The devices may raise the same error again.
            trial.clock.stop()
        stopped_by = "signal" if isinstance(cause, KeyboardInterrupt) else "error"
        if memory.is_out_of_memory(cause):
            error, is_batch_too_large = _out_of_memory(trial), trial.activity == "training"
        elif stopped_by == "error":
            error = describe(cause)
            print(trace_of(cause), end="", file=sys.stderr, flush=True)
    result = trial.result(stopped_by, error)
    if trial.ranks.rank == 0:
        result.write(plan)
        if plan.options.profile:
            show_profile(result)
    return result, is_batch_too_large


def _out_of_memory(trial: Trial) -> str:
    settings = trial.plan.settings
    if trial.activity == "saving":
        return "out of memory while saving a checkpoint. Free some, or pass --nosave_checkpoints."
    if trial.activity == "evaluating":
        return (
            f"out of memory while evaluating {settings.eval_batch_size:,} rows at once. Pass a "
            "smaller --config.eval_batch_size, which does not change the result."
        )
    return f"out of memory with a batch of {settings.batch_size:,} rows."
