"""One `algoperf run`: plans the trials, runs them and sums them up."""

import functools
from collections.abc import Callable
from typing import Any

from algoperf import terminal
from algoperf.errors import InputError
from algoperf.ranks.place import Place
from algoperf.run import crew, launch, result
from algoperf.run.crew import RunTrial
from algoperf.run.plan import TrialPlan
from algoperf.run.process import in_fresh_process, stop_signals
from algoperf.tuning import locks
from algoperf.tuning.folders import check_resumable
from algoperf.tuning.needs import find_needs
from algoperf.tuning.planning import Draft
from algoperf.tuning.request import Request
from algoperf.workload.settings import check_device_count


def run_experiment(request: Request) -> list[result.Result]:
    place, options = Place.from_environment(), request.options
    if place.size == 1:
        if (options.processes or 1) > 1:
            plans = plan_trials(request, in_fresh_process, options.processes)
            return _run_all(plans, launch.on_this_node)
        # Compiled code outlives a trial, so with several, each gets a process of its own.
        call = in_fresh_process if len(request.trial_indices) > 1 else _in_this_process
        plans = plan_trials(request, call, options.processes)
        return _run_all(plans, functools.partial(call, launch.on_this_node))
    if options.processes:
        raise InputError(f"a launcher started {place.size} processes. Leave out --processes.")
    return crew.together(
        place,
        request.experiment_dir,
        options.rank_timeout,
        lambda run: _run_all(plan_trials(request, in_fresh_process, place.size), run),
    )


def _in_this_process(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def plan_trials(request: Request, call: Callable[..., Any], ranks: int | None) -> list[TrialPlan]:
    """The cheap checks come first, and nothing is deleted until all have passed."""
    draft = Draft.of(request)
    name = draft.definition.name
    terminal.say(draft.heading(name, request.data_dir))
    needs = call(find_needs, draft.source, [name])[name]
    if 0 < needs.gpus < (request.options.processes or 1):
        raise InputError(
            f"--processes={request.options.processes} needs as many GPUs, and there are "
            f"{needs.gpus}. To try it on the CPU, set CUDA_VISIBLE_DEVICES to nothing."
        )
    plans = draft.plans(needs)
    check_device_count(plans[0].settings, ranks or needs.devices)
    draft.folders.claim(plans)
    return plans


def run_trial(plan: TrialPlan, run: RunTrial) -> result.Result:
    """Calls `run` under the trial's lock, unless the trial is finished."""
    if stored := result.read_if_final(plan):
        return stored
    with locks.holding(plan.folder):
        check_resumable(plan)  # Hours may have passed since it was planned.
        try:
            return result.read_if_final(plan) or run(plan)
        except ChildProcessError as error:
            return result.read_if_final(plan) or result.write_crash(plan, str(error))


def _run_all(plans: list[TrialPlan], run: RunTrial) -> list[result.Result]:
    results = []
    with stop_signals() as received:
        for plan in plans:
            if received:
                raise KeyboardInterrupt
            results.append(outcome := run_trial(plan, run))
            terminal.say(f"{plan.folder.name}: {outcome.verdict()}\nLogs: {plan.folder}")
            if outcome.status == "interrupted":
                terminal.say("To go on, pass its -e and --resume_last_run.")
                break
    if len(results) > 1:
        terminal.say(result.summary(results))
    return results
