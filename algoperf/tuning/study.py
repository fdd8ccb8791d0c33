"""`algoperf study`: workloads x studies x trials, each study being what one `algoperf run` does."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from algoperf import terminal
from algoperf.data.store import is_store
from algoperf.errors import InputError
from algoperf.ranks.place import Place
from algoperf.run.plan import TrialPlan
from algoperf.run.process import in_fresh_process
from algoperf.run.submission import Source, find_source
from algoperf.scoring.layout import submission_name
from algoperf.tuning.folders import Folders, first_stored_seed
from algoperf.tuning.needs import Needs, find_needs
from algoperf.tuning.planning import Draft
from algoperf.tuning.request import Request
from algoperf.workload.flavors import Flavor
from algoperf.workload.registry import get_definition

QUALIFICATION_SET = ("criteo1tb", "ogbg", "wmt")
MAX_STUDIES = 1000


def scored_workloads(flavor: Flavor) -> list[str]:
    return [*flavor.budgets, *flavor.held_out]


def default_name(submission: str) -> str:
    return submission_name(submission) or "submission"


def data_dir_of(workload: str, root: Path | None) -> Path | None:
    """`root` is prepared data, or holds a folder of it for each data set."""
    if root is None or is_store(root):
        return root
    return root / get_definition(workload).dataset.name


@dataclasses.dataclass(frozen=True)
class Study:
    template: Request  # Its workload is ignored, and its `data_dir` holds a folder a data set.
    workloads: Sequence[str]
    studies: int

    def __post_init__(self) -> None:
        if not 1 <= self.studies <= MAX_STUDIES:
            raise InputError(f"--studies is {self.studies}. Use 1 to {MAX_STUDIES}.")
        for name in self.workloads:
            get_definition(name)

    @property
    def folder(self) -> Path:
        return self.template.experiment_dir.absolute() / self.template.experiment_name

    @property
    def source(self) -> Source:
        return find_source(self.template.submission_path, self.template.framework)

    def requests(self) -> list[Request]:
        """By workload, then by study. Those that run again keep their seed."""
        given, seed = self.template, self.template.rng_seed
        if seed is None and not given.overwrite:
            seed = first_stored_seed(sorted(self.folder.glob("study_*/*/trial_*")))
        requests = []
        for name in self.workloads:
            for number in range(self.studies):
                own: dict[str, Any] = {
                    "workload": name,
                    "experiment_name": f"{given.experiment_name}/study_{number}",
                    "data_dir": data_dir_of(name, given.data_dir),
                    "resume_last_run": not given.overwrite,
                    "rng_seed": seed,
                }
                requests.append(given.changed(**own))
        return requests

    def trial_folders(self) -> dict[str, list[list[Path]]]:
        """By workload, then by study. It needs neither the data nor the framework."""
        found: dict[str, list[list[Path]]] = {name: [] for name in self.workloads}
        framework = self.source.framework
        for request in self.requests():
            folders = Folders(request, framework)
            found[request.workload].append([*map(folders.trial, request.trial_indices)])
        return found

    @functools.cached_property
    def drafts(self) -> list[Draft]:
        """Checks all input but the data, and writes nothing."""
        if Place.from_environment().size > 1:
            raise InputError("a study starts its own processes. Run it once, without a launcher.")
        drafts = [Draft.of(request) for request in self.requests()]
        if len(scales := {draft.scale for draft in drafts}) > 1:
            raise InputError(
                f"--data_dir mixes {' and '.join(sorted(scales))} data, and a score cannot. "
                "Prepare all for one scale, or pass --scale."
            )
        terminal.say(drafts[0].heading(", ".join(self.workloads), self.template.data_dir))
        return drafts

    @functools.cached_property
    def needs(self) -> dict[str, Needs]:
        # Not found in this process, which would then hold on to the GPUs' memory.
        found: dict[str, Needs] = in_fresh_process(
            find_needs, self.drafts[0].source, self.workloads
        )
        return found

    @property
    def gpus(self) -> int:
        """On this node."""
        return self.needs[self.workloads[0]].gpus


def plan_study(study: Study) -> list[TrialPlan]:
    """Checks all input, and claims the folders.

    A workload's first trials come before its second ones, so that those have a time to beat.
    """
    planned = [(draft, draft.plans(study.needs[draft.definition.name])) for draft in study.drafts]
    for draft, plans in planned:
        draft.folders.claim(plans)
    places = [
        (study.workloads.index(plan.workload), index, plan)
        for _, plans in planned
        for index, plan in enumerate(plans)
    ]
    return [plan for *_, plan in sorted(places, key=lambda place: place[:2])]
