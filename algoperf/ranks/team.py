"""The ranks of the running trial, as one of them sees it. By default a process is alone."""

import contextlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from algoperf.ranks.link import (
    BROKEN,
    LOOPBACK,
    SECONDS_BETWEEN_BEATS,
    Address,
    Link,
    in_background,
)
from algoperf.ranks.place import Place

T = TypeVar("T")


class Beat(NamedTuple):
    """A rank's sign of life. Of ranks that are stuck, the one with the least progress is why."""

    progress: tuple[int, int] = (0, 0)  # Pieces of work done, and collectives begun.
    step: int = 0
    where: str = ""


class Team:
    def __init__(self, place: Place, link: Link | None = None, first_host: str = LOOPBACK) -> None:
        self.place, self.link, self.first_host = place, link, first_host
        self.rank, self.size = place.rank, place.size
        self.step = self.work_done = 0
        self.count_collectives: Callable[[], int] = lambda: 0

    def gather(self, value: T) -> list[T]:
        """Returns every rank's value, once all have given theirs. Only the main thread may ask."""
        if self.link is None:
            return [value]
        self.work_done += 1
        # Pickled here, so that the leader need not import what the values are made of.
        self.link.send("gather", pickle.dumps(value))
        return [pickle.loads(each) for each in self.link.receive()[1]]

    def first(self, value: T) -> T:
        """Returns rank 0's value."""
        return self.gather(value if self.rank == 0 else None)[0]  # type: ignore[return-value]

    def beat(self) -> None:
        """Runs in a thread, and ends the process when its leader is gone."""
        assert self.link
        with contextlib.suppress(*BROKEN):
            while True:
                progress = self.work_done, self.count_collectives()
                self.link.send("beat", Beat(progress, self.step, _where_the_main_thread_is()))
                time.sleep(SECONDS_BETWEEN_BEATS)
        os._exit(1)


_current = Team(Place())


def current() -> Team:
    return _current


def join(place: Place, leader: Address) -> Team:
    global _current
    os.environ.update(place.environment())
    _current = Team(place, Link.to(leader, place.rank), leader.host)
    in_background(_current.beat)
    return _current


def _where_the_main_thread_is() -> str:
    frame: Any = sys._current_frames().get(threading.main_thread().ident or 0)
    return f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}" if frame else ""
