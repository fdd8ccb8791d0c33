"""When a trial is saved, and what of it."""

import dataclasses
from typing import Any

from algoperf.backend import Backend
from algoperf.ranks import team
from algoperf.run import checkpoint
from algoperf.run.clock import Clock
from algoperf.run.learner import Learner
from algoperf.run.plan import TrialPlan
from algoperf.run.tally import Tally


class Saver:
    """All ranks call its methods together."""

    def __init__(self, plan: TrialPlan, backend: Backend, learner: Learner, clock: Clock) -> None:
        self._folder, self._options = plan.folder, plan.options
        self._backend, self._learner, self._clock = backend, learner, clock
        self._saved: tuple[int, int | None] | None = None
        self._last_time = clock.now()
        # Of each of this process's checkpoints: its step, and whether the interval brought it on.
        self._history: list[tuple[int, bool]] = []

    def is_due(self) -> bool:
        return self._clock.now() - self._last_time >= self._options.checkpoint_every

    def lacks(self, tally: Tally) -> bool:
        is_saved = self._saved == (tally.global_step, tally.evaluated_step)
        return self._options.save_checkpoints and not is_saved

    def save(self, tally: Tally, log_rows: tuple[int, int], *, is_stopgap: bool) -> None:
        step, keep_older = tally.global_step, self._options.save_intermediate_checkpoints
        checkpoint.save(self._folder, step, self._state(tally, log_rows), self._backend, keep_older)
        self._saved, self._last_time = (step, tally.evaluated_step), self._clock.now()
        self._history = [each for each in self._history if each[0] != step] + [(step, is_stopgap)]
        while len(self._history) > checkpoint.KEPT:
            old_step, was_stopgap = self._history.pop(0)
            if was_stopgap and team.current().rank == 0:
                checkpoint.remove(self._folder, old_step)

    def restore(self, fresh: Tally) -> tuple[Tally, tuple[int, int]]:
        """Goes back to the last checkpoint, if any. Also returns how many rows the logs had."""
        state = checkpoint.restore(self._folder, self._state(fresh, (0, 0)), self._backend)
        if state is None:
            return fresh, (0, 0)
        self._learner.load(state)
        self._clock.resume(*state["clock"])
        return Tally(**state["tally"]), state["log_rows"]

    def _state(self, tally: Tally, log_rows: tuple[int, int]) -> dict[str, Any]:
        harness = {
            "tally": dataclasses.asdict(tally),
            "clock": (self._clock.charged, self._clock.compiling),
            "log_rows": log_rows,
        }
        return self._learner.state() | team.current().first(harness)
