"""One `algoperf run`: checks all input, plans the trials, runs them and sums them up."""

import os
import secrets
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

from algoperf import terminal
from algoperf.data.locate import find_store, scale_of
from algoperf.data.store import Store
from algoperf.errors import InputError
from algoperf.run import result, trial
from algoperf.run.plan import TrialPlan
from algoperf.run.process import in_fresh_process
from algoperf.run.submission import Source, batch_sizes, find_source
from algoperf.tuning.folders import Folders
from algoperf.tuning.request import Request
from algoperf.tuning.sampling import deal_points, trial_seed
from algoperf.tuning.search_space import Point, load_search_space
from algoperf.workload.flavors import Flavor, get_flavor
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import check_device_count, resolve

# What torchrun, Open MPI and srun set to the number of processes that they started.
PROCESS_COUNT_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def run_experiment(request: Request) -> list[result.Result]:
    # Compiled code outlives a trial, so with several, each gets a process of its own.
    call = in_fresh_process if len(request.trial_indices) > 1 else _in_this_process
    plans, results = plan_trials(request, call), []
    for plan in plans:
        if (outcome := result.read_if_final(plan)) is None:
            try:
                outcome = call(trial.run, plan)
            except ChildProcessError as error:
                outcome = result.write_crash(plan, str(error))
        terminal.say(f"{plan.folder.name}: {outcome.verdict()}\nLogs: {plan.folder}")
        results.append(outcome)
        if outcome.status == "interrupted":
            break
    if len(results) > 1:
        terminal.say(result.summary(results))
    return results


def _in_this_process(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def plan_trials(request: Request, call: Callable[..., Any]) -> list[TrialPlan]:
    """The cheap checks come first, and nothing is deleted until all have passed."""
    _refuse_several_processes()
    definition, flavor = get_definition(request.workload), get_flavor(request.flavor)
    source = find_source(request.submission_path, request.framework)
    data_scale = scale_of(definition.dataset, request.data_dir)
    _refuse_second_folder(request, definition.dataset.second_folder_flag)
    scale = request.scale or data_scale
    resolve(definition, scale, flavor, overrides=request.overrides)
    folders = Folders(request, source.framework)
    seed = _seed(request, folders)
    points = _points(request, source, flavor, seed)

    data = f"the data in {request.data_dir}" if request.data_dir else "built-in generated data"
    terminal.say(
        f"{definition.name} at {scale} scale on {data}: {source.name}, {source.framework}, "
        f"flavor {flavor.name}, seed {seed}"
    )
    batch_size, eval_batch_size, devices = call(batch_sizes, source, definition.name)
    store = find_store(definition.dataset, request.data_dir, scale, definition.scale(scale).model)
    _refuse_other_files(request, definition.dataset.file_flags, store)
    settings = resolve(
        definition,
        scale,
        flavor,
        origin=store.origin,
        batch_size=batch_size,
        eval_batch_size=eval_batch_size,
        overrides=request.overrides,
    )
    check_device_count(settings, devices)
    for split in store.examples:  # Raises if the data does not suit the model.
        definition.dataset.eval_rows(store, settings.model, split, 1)

    plans = [
        TrialPlan(
            folder=folders.trial(index),
            workload=definition.name,
            scale=scale,
            flavor=flavor,
            settings=settings,
            store=store,
            source=source,
            hyperparameters=points[index],
            rng_seed=seed,
            seed=trial_seed(seed, request.study or 0, index),
            overrides=request.overrides,
            options=request.options,
            flags=request.flags | {"framework": source.framework, "scale": scale},
        )
        for index in request.trial_indices
    ]
    folders.claim(plans)
    return plans


def _refuse_several_processes() -> None:
    for name in PROCESS_COUNT_VARIABLES:
        if os.environ.get(name, "1") not in ("", "1"):
            raise InputError(
                f"{name}={os.environ[name]}, but a trial runs in one process. Start it without "
                "torchrun, mpirun or several srun tasks."
            )


def _refuse_second_folder(request: Request, flag: str | None) -> None:
    given = request.flags.get(flag or "")
    if given and Path(given).expanduser().resolve() != (request.data_dir or Path()).resolve():
        raise InputError(
            f"--{flag} must be the same as --data_dir. Move or link that folder's data into it."
        )


def _refuse_other_files(request: Request, file_flags: Mapping[str, str], store: Store) -> None:
    # Official command lines name the files even where the built-in data is used.
    for flag, name in file_flags.items() if request.data_dir else ():
        given = request.flags.get(flag)
        if given and Path(given).expanduser().read_bytes() != store.file(name).read_bytes():
            raise InputError(
                f"--{flag} {given} is not the file that the data in --data_dir was made with. "
                "Leave the flag out."
            )


def _seed(request: Request, folders: Folders) -> int:
    if request.rng_seed is not None:
        return request.rng_seed
    if (stored := folders.stored_seed()) is not None:
        return stored
    if not request.is_slice and request.study is None:
        return secrets.randbits(31)
    # Separate jobs must agree on a seed, or they would not share out the points between them.
    name = PurePath(request.experiment_name)
    return zlib.crc32((name if request.study is None else name.parent).as_posix().encode())


def _points(request: Request, source: Source, flavor: Flavor, seed: int) -> list[Point | None]:
    if request.options.self_tuning:
        return [None]
    path, trials = request.tuning_search_space, request.num_tuning_trials
    if path is None and source.algorithm and trials == 1:
        return [source.algorithm.default_point()]
    path = path or source.search_space()
    space = load_search_space(path, trials)
    points = deal_points(space, trials, seed, request.study or 0, flavor.studies)
    if source.algorithm:
        source.algorithm.check_points(points, path)
    return list(points)
