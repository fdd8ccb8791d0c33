"""The leader's side of a trial with several ranks: it answers their gathers, and watches them.

It runs in a process that does not train, so it is never stuck in a collective itself.
"""

import time
from collections.abc import Mapping
from typing import Any

from algoperf.errors import InputError
from algoperf.ranks.link import SECONDS_BETWEEN_BEATS, Switchboard
from algoperf.ranks.team import Beat
from algoperf.run.process import Child
from algoperf.run.result import Result

# Importing, building the model and compiling the first step may take this long in any case.
LEAST_SECONDS_TO_START = 900
# A rank's death makes the others' collectives raise, and may be heard of only after those errors.
SECONDS_TO_FIND_A_DEATH = 0.3
MISSED_BEATS = 3


class RankError(Exception):
    """A rank died, hung or raised. The message says which."""

    def __init__(self, message: str, step: int, details: str = "") -> None:
        super().__init__(message)
        self.step, self.details = step, details


class Hub:
    def __init__(
        self, board: Switchboard, size: int, children: Mapping[int, Child], timeout: float
    ) -> None:
        """`children` are the ranks that this process started."""
        self._board, self._size, self._children, self._timeout = board, size, children, timeout
        self._beats = dict.fromkeys(range(size), Beat())
        self._heard = dict.fromkeys(range(size), time.monotonic())
        self._moved = dict(self._heard)
        self._gathered: dict[int, bytes] = {}
        self._done: dict[int, Result] = {}

    def serve(self) -> Result:
        """Returns rank 0's result once all ranks have ended well."""
        while len(self._done) < self._size:
            if message := self._board.next_message(SECONDS_BETWEEN_BEATS):
                self._take(*message)
            self._look_for_trouble()
        return self._done[0]

    def _take(self, rank: int, kind: str, value: Any) -> None:
        self._heard[rank] = time.monotonic()
        match kind:
            case "beat":
                if value.progress != self._beats[rank].progress:
                    self._moved[rank] = self._heard[rank]
                self._beats[rank] = value
            case "gather":
                self._gathered[rank] = value
                if len(self._gathered) == self._size:
                    values = [self._gathered.pop(each) for each in range(self._size)]
                    self._board.tell_all("gathered", values)
            case "done":
                self._done[rank] = value
            case "refused":
                raise InputError(value)
            case "raised":
                self._wait_for_a_death()
                error, step, trace = value
                raise RankError(f"rank {rank}: {error}", step, trace)
            case "gone" if rank not in self._done:
                raise self._death(rank)

    def _wait_for_a_death(self) -> None:
        end = time.monotonic() + SECONDS_TO_FIND_A_DEATH
        while message := self._board.next_message(max(0, end - time.monotonic())):
            if message[1] == "gone":
                raise self._death(message[0])

    def _death(self, rank: int) -> RankError:
        how = "died"
        if child := self._children.get(rank):
            child.process.join(SECONDS_TO_FIND_A_DEATH)
            how = how if child.process.is_alive() else child.ending()
        return RankError(f"rank {rank} {how}", self._beats[rank].step)

    def _look_for_trouble(self) -> None:
        for rank, child in self._children.items():
            if rank not in self._board.links and not child.process.is_alive():
                raise self._death(rank)
        has_started = any(beat.step for beat in self._beats.values())
        limit = self._timeout if has_started else max(self._timeout, LEAST_SECONDS_TO_START)
        running = [rank for rank in range(self._size) if rank not in self._done]
        if running and time.monotonic() - max(self._moved[rank] for rank in running) > limit:
            raise self._hang(running, limit)

    def _hang(self, running: list[int], limit: float) -> RankError:
        """All stand still, since each waits for the slowest. Finds that one."""
        since = time.monotonic() - MISSED_BEATS * SECONDS_BETWEEN_BEATS
        if guilty := [rank for rank in running if self._heard[rank] < since]:
            what = "stopped answering"
        else:
            busy = [rank for rank in running if rank not in self._gathered] or running
            least = min(self._beats[rank].progress for rank in busy)
            guilty, what = [rank for rank in busy if self._beats[rank].progress == least], "hung"
        places = [f"rank {r}: step {b.step:,}, {b.where}" for r, b in self._beats.items()]
        return RankError(
            f"rank {', '.join(map(str, guilty))} {what}: no progress in {limit:g} s "
            "(--rank_timeout)",
            self._beats[guilty[0]].step,
            "\n".join(places),
        )
