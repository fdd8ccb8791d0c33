"""One submission within a longer procedure: a search, and then its best point over fresh seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

from algoperf.errors import UnfinishedError
from algoperf.run.plan import TrialPlan
from algoperf.run.process import in_fresh_process
from algoperf.run.submission import find_source
from algoperf.tuning import local
from algoperf.tuning.needs import Needs, find_needs
from algoperf.tuning.planning import Draft
from algoperf.tuning.request import Request
from algoperf.tuning.study import data_dir_of, default_name
from algoperf.workload.settings import Settings


class Contender:
    """The search is `<experiment>/<name>/study_0`, and the seeds are `study_1`. Both resume."""

    def __init__(self, template: Request, workloads: Sequence[str]) -> None:
        self.template, self._workloads = template, workloads
        self.name = default_name(template.submission_path)
        self.source = find_source(template.submission_path, template.framework)
        self._needs: dict[str, Needs] = {}

    def needs(self, workload: str) -> Needs:
        # Not found in this process, which would then hold on to the GPUs' memory.
        self._needs = self._needs or in_fresh_process(find_needs, self.source, self._workloads)
        return self._needs[workload]

    def usual_settings(self, workload: str) -> Settings:
        return self.draft(workload).settings(self.needs(workload), None)

    def draft(self, workload: str, study: int = 0, **changes: Any) -> Draft:
        given = self.template
        own = changes | {
            "workload": workload,
            "experiment_name": f"{given.experiment_name}/{self.name}/study_{study}",
            "data_dir": data_dir_of(workload, given.data_dir),
            "resume_last_run": not given.overwrite,
        }
        return Draft.of(given.changed(**own))

    def search(self, workload: str, settings: Mapping[str, Any]) -> list[TrialPlan]:
        """Takes settings to override, and claims the trials' folders."""
        overrides = self.template.overrides | {name: repr(x) for name, x in settings.items()}
        return self._claim(self.draft(workload, overrides=overrides))

    def reruns(self, best: TrialPlan, seeds: int) -> list[TrialPlan]:
        changes = {"points": [best.hyperparameters] * seeds, "num_tuning_trials": seeds}
        return self._claim(self.draft(best.workload, 1, overrides=best.overrides, **changes))

    def _claim(self, draft: Draft) -> list[TrialPlan]:
        plans = draft.plans(self.needs(draft.definition.name))
        draft.folders.claim(plans)
        return plans


def run_to_the_end(plans: Sequence[TrialPlan], slots: Sequence[local.Slot]) -> None:
    """A trial may diverge. But one that failed could have been the best, so that is an error."""
    results = local.run_locally(plans, slots)
    if any(result and result.status == "interrupted" for result in results):
        raise KeyboardInterrupt
    for plan, result in zip(plans, results, strict=True):
        if not (result and result.is_final):
            raise UnfinishedError(f"{plan.folder} did not finish. To go on, run the command again.")
