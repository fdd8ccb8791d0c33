"""When the loop waits for the devices, and what time it goes by in between."""

import time

from algoperf.ranks.team import Team
from algoperf.run.clock import Clock

# Between evaluations the host runs ahead of the devices, and waits for them only this often.
SECONDS_BETWEEN_SYNCS = 1.0


class Pace:
    """For one rank, which can look at its clock whenever it likes."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._next_sync = clock, 0.0

    def plan(self, step: int, deadline: float) -> None:
        """Call it while the clock is stopped. `deadline` is when something falls due."""
        self._next_sync = self._clock.seconds + SECONDS_BETWEEN_SYNCS

    def is_sync_due(self, step: int) -> bool:
        return self._clock.seconds >= self._next_sync

    def seconds(self) -> float:
        """What the loop decides by."""
        return self._clock.seconds

    def told(self, step: int) -> tuple[float, float]:
        """The seconds and the Unix time that a submission sees."""
        return self._clock.seconds, time.time()


class SharedPace(Pace):
    """For several ranks, which must all do the same, so none may go by its own clock.

    They sync at a step that they work out alike from the time that they last agreed on.
    """

    def __init__(self, clock: Clock, team: Team) -> None:
        self._clock, self._team = clock, team
        self._step, self._seconds = -1, 0.0
        self._steps_to_sync, self._seconds_per_step, self._told, self._unix = 1, 0.0, 0.0, 0.0

    def plan(self, step: int, deadline: float) -> None:
        seconds, most = self._clock.charged, self._steps_to_sync
        if step > self._step >= 0:
            self._seconds_per_step = max(seconds - self._seconds, 1e-9) / (step - self._step)
            most = max(most, 2 * (step - self._step))  # A few quick steps prove little.
        if self._seconds_per_step:
            span = min(SECONDS_BETWEEN_SYNCS, deadline - seconds)
            self._steps_to_sync = max(1, min(most, int(span / self._seconds_per_step)))
        self._step, self._seconds, self._unix = step, seconds, self._team.first(time.time())

    def is_sync_due(self, step: int) -> bool:
        return step >= self._step + self._steps_to_sync

    def seconds(self) -> float:
        return self._clock.charged

    def told(self, step: int) -> tuple[float, float]:
        ahead = (step - self._step) * self._seconds_per_step
        self._told = max(self._told, self._seconds + ahead)
        return self._told, self._unix + ahead
