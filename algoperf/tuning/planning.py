"""From a request to the plans of its trials, with all input checked on the way."""

import dataclasses
import secrets
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePath

from algoperf.data.locate import find_store, scale_of
from algoperf.data.store import Origin, Store
from algoperf.errors import InputError
from algoperf.run import wandb_log
from algoperf.run.plan import TrialPlan
from algoperf.run.submission import Source, find_source
from algoperf.tuning.folders import Folders
from algoperf.tuning.needs import Needs
from algoperf.tuning.request import Request
from algoperf.tuning.sampling import deal_points, trial_seed
from algoperf.tuning.search_space import Point, load_search_space
from algoperf.workload.definition import Definition
from algoperf.workload.flavors import Flavor, get_flavor
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import Settings, resolve
from algoperf.workload.target_file import SetTarget, read_target


@dataclasses.dataclass(frozen=True)
class Draft:
    """What is known without importing the submission, preparing data or writing anything."""

    request: Request
    definition: Definition
    flavor: Flavor
    source: Source
    scale: str
    folders: Folders
    seed: int
    points: list[Point | None]
    set_target: SetTarget | None  # From --workload_targets.

    @classmethod
    def of(cls, request: Request) -> "Draft":
        definition, flavor = get_definition(request.workload), get_flavor(request.flavor)
        source = find_source(request.submission_path, request.framework)
        if request.options.use_wandb:
            wandb_log.require()
        data_scale = scale_of(definition.dataset, request.data_dir)
        _refuse_second_folder(request, definition.dataset.second_folder_flag)
        scale = request.scale or data_scale
        set_target = None
        if request.workload_targets:
            set_target = read_target(request.workload_targets, definition.name)
            set_target.require(scale=scale, metric=definition.metric)
            request = request.changed(overrides=set_target.as_overrides() | request.overrides)
        step_hint = resolve(definition, scale, flavor, overrides=request.overrides).step_hint
        folders = Folders(request, source.framework)
        seed = _seed(request, folders)
        points = _points(request, source, flavor, seed, step_hint, folders)
        return cls(request, definition, flavor, source, scale, folders, seed, points, set_target)

    def heading(self, workloads: str, data_dir: Path | None) -> str:
        data = describe_data(data_dir)
        return (
            f"{workloads} at {self.scale} scale on {data}: {self.source.name}, "
            f"{self.source.framework}, flavor {self.flavor.name}, seed {self.seed}"
        )

    def settings(self, needs: Needs, origin: Origin | None) -> Settings:
        return resolve(
            self.definition,
            self.scale,
            self.flavor,
            origin=origin,
            batch_size=needs.batch_size,
            eval_batch_size=needs.eval_batch_size,
            overrides=self.request.overrides,
        )

    def plans(self, needs: Needs) -> list[TrialPlan]:
        request, dataset, scale = self.request, self.definition.dataset, self.scale
        store = find_store(dataset, request.data_dir, scale, self.definition.scale(scale).model)
        _refuse_other_files(request, dataset.file_flags, store)
        if self.set_target:
            self.set_target.require(data_fingerprint=store.fingerprint)
        settings = self.settings(needs, store.origin)
        if begun_with := self.folders.stored_default_targets():
            settings = dataclasses.replace(settings, **begun_with)
        for split in store.examples:  # Raises if the data does not suit the model.
            dataset.eval_rows(store, settings.model, split, 1)
        return [
            TrialPlan(
                folder=self.folders.trial(index),
                workload=self.definition.name,
                scale=scale,
                flavor=self.flavor,
                settings=settings,
                store=store,
                source=self.source,
                hyperparameters=self.points[index],
                rng_seed=self.seed,
                seed=trial_seed(self.seed, request.study or 0, index),
                overrides=request.overrides,
                options=request.options,
                flags=request.flags | {"framework": self.source.framework, "scale": scale},
                submission_files=needs.files,
            )
            for index in request.trial_indices
        ]


def describe_data(data_dir: Path | None) -> str:
    return f"the data in {data_dir}" if data_dir else "built-in generated data"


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


def _points(
    request: Request, source: Source, flavor: Flavor, seed: int, step_hint: int, folders: Folders
) -> list[Point | None]:
    if request.options.self_tuning:
        return [None]
    if request.points:
        return list(request.points)
    path, trials = request.tuning_search_space, request.num_tuning_trials
    if path is None and source.algorithm and trials == 1:
        return [folders.stored_default_point() or source.algorithm.default_point(step_hint)]
    path = path or source.search_space()
    space = load_search_space(path, trials)
    points = deal_points(space, trials, seed, request.study or 0, flavor.studies)
    if source.algorithm:
        source.algorithm.check_points(points, path)
    return list(points)
