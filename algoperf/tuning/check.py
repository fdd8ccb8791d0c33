"""`algoperf check`: the faults that would end a long run or spoil it, found in a short one."""

import collections
import textwrap
from pathlib import Path

from algoperf import terminal
from algoperf.errors import InputError
from algoperf.run import submission
from algoperf.run.process import in_fresh_process
from algoperf.run.submission import Source
from algoperf.tuning.hyperparameter_use import required_hyperparameters
from algoperf.tuning.rehearsal import rehearse
from algoperf.tuning.sampling import deal_points
from algoperf.tuning.search_space import load_search_space
from algoperf.workload.flavors import TRIALS_PER_STUDY, Flavor
from algoperf.workload.settings import BATCH_MULTIPLE

QUICKEST_WORKLOAD = "mnist"


class Check:
    """Prints each finding as it comes."""

    def __init__(self, source: Source, flavor: Flavor, space: Path | None) -> None:
        """No search space means self-tuning."""
        self._source, self._flavor, self._space = source, flavor, space
        self.findings = collections.Counter[str]()

    def run(self, workloads: list[str], flags: list[str]) -> None:
        """Without workloads, it takes the quickest one that the submission has a batch size for."""
        self._hyperparameters()
        known = self._functions_and_batch_sizes(workloads)
        if self.findings["FAIL"]:
            return self._say("skip", "a short run", "mend the above first")
        for name in workloads or known[:1]:
            try:
                for passed in rehearse(name, flags):
                    self._say("ok", name, passed)
            except InputError as error:
                self._say("FAIL", name, str(error))

    def _say(self, verdict: str, subject: str, text: str) -> None:
        self.findings[verdict] += 1
        terminal.say(f"{verdict:<6}{subject}: {textwrap.indent(text, ' ' * 6).lstrip()}")

    def _hyperparameters(self) -> None:
        try:
            provided = self._search_space() if self._space else set()
        except InputError as error:
            return self._say("FAIL", "search space", str(error))
        read = required_hyperparameters(self._source.path)
        if missing := [f"{name} (line {read[name]})" for name in read if name not in provided]:
            giver = f"{self._space} lacks" if self._space else "self-tuning does not provide"
            return self._say(
                "FAIL", "hyperparameters", f"it reads what {giver}: {', '.join(missing)}"
            )
        self._say("ok", "hyperparameters", "it reads none that is not provided")

    def _search_space(self) -> set[str]:
        assert self._space
        space = load_search_space(self._space, 1)
        trials = min(len(space), TRIALS_PER_STUDY) if isinstance(space, list) else TRIALS_PER_STUDY
        points = deal_points(space, trials, 0, 0, self._flavor.studies)
        if self._source.algorithm:
            self._source.algorithm.check_points(points, self._space)
        if trials < TRIALS_PER_STUDY:
            self._say(
                "warn", "search space", f"a study needs {TRIALS_PER_STUDY} points, not {trials}"
            )
        else:
            self._say("ok", "search space", f"{len(points[0])} names in {self._space}")
        return set(points[0])

    def _functions_and_batch_sizes(self, asked: list[str]) -> list[str]:
        """Returns the workloads that have a batch size."""
        scored = list(self._flavor.budgets)
        try:
            # Not in this process, which would then hold on to a GPU's memory.
            sizes = in_fresh_process(
                _batch_sizes, self._source, asked or [QUICKEST_WORKLOAD, *scored]
            )
        except (InputError, ChildProcessError) as error:
            self._say("FAIL", "submission", str(error))
            return []
        self._say("ok", "functions", "it imports, and the runner can call them")
        known = {name: size for name, size in sizes.items() if isinstance(size, int)}
        for name in asked or scored:
            if name not in known:
                self._say("FAIL" if asked or not known else "warn", "batch size", str(sizes[name]))
            elif known[name] % BATCH_MULTIPLE:
                text = f"{known[name]} for {name} cannot be split among {BATCH_MULTIPLE} devices"
                self._say("warn", "batch size", text)
        if known:
            self._say("ok", "batch sizes", ", ".join(f"{name} {n}" for name, n in known.items()))
        return list(known)


def _batch_sizes(source: Source, workloads: list[str]) -> dict[str, int | str]:
    """Returns each workload's batch size, or why it has none."""
    submission.load(source)
    sizes: dict[str, int | str] = {}
    for name in workloads:
        try:
            sizes[name] = submission.batch_sizes(source, name)[0]
        except submission.NoBatchSizeError as error:
            sizes[name] = f"none for {name} ({str(error).splitlines()[-1]})"
    return sizes
