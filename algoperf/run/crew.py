"""The processes that torchrun, mpirun or srun started. Rank 0's plans, and the others follow.

Each starts a fresh process for its rank of each trial. They find rank 0 through a file in the
experiment folder, so no port has to be chosen, and a folder that is not shared shows at once.
"""

import contextlib
import hashlib
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from algoperf.errors import InputError
from algoperf.ranks import link
from algoperf.ranks.link import Address, Link, Switchboard
from algoperf.ranks.place import Place, job_name
from algoperf.run import launch
from algoperf.run.plan import TrialPlan
from algoperf.run.process import Child, on_stop_signal
from algoperf.run.result import Result

RunTrial = Callable[[TrialPlan], Result]
SECONDS_TO_MEET = 300
SECONDS_TO_ANSWER = 30
SECONDS_BETWEEN_LOOKS = 0.1
# A launcher ends all processes when one fails, so the one that has most to say must be first.
SECONDS_FOR_THE_LEADER = 1


def together(
    place: Place, folder: Path, timeout: float, work: Callable[[RunTrial], list[Result]]
) -> list[Result]:
    """Calls `work` on rank 0, with a function that runs a trial on all. All get its outcome."""
    job = f"{job_name()}:{socket.gethostname() if place.has_one_node else ''}"
    note = folder / f".ranks-{hashlib.sha256(job.encode()).hexdigest()[:16]}"
    if place.rank:
        return _follow(place, _find_leader(place, note), timeout)
    with contextlib.closing(_Leader(place)) as leader:
        leader.meet(note)
        try:
            results = work(leader.run)
        except (InputError, OSError, KeyboardInterrupt) as error:
            leader.board.tell_all("error", error)
            raise
        leader.board.tell_all("results", results)
        return results


class _Leader:
    def __init__(self, place: Place) -> None:
        self._place, self._closed = place, threading.Event()
        name = os.environ.get("MASTER_ADDR") or socket.gethostname()
        self.board = Switchboard(link.LOOPBACK if place.has_one_node else name)
        link.in_background(self._beat)

    def meet(self, note: Path) -> None:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.unlink(missing_ok=True)
        try:
            note.touch(0o600, exist_ok=False)  # It holds the secret.
            note.write_text(json.dumps(self.board.address))
            why = f"did not join in {SECONDS_TO_MEET} s. All nodes must share {note.parent}"
            self._hear_from_all("joined", SECONDS_TO_MEET, why)
        finally:
            note.unlink(missing_ok=True)

    def run(self, plan: TrialPlan) -> Result:
        def start_others(hub: Address) -> None:
            self.board.tell_all("trial", (plan, hub))
            self._hear_from_all("started", SECONDS_TO_ANSWER, "stopped answering")

        return launch.lead(plan, [self._place], self.board.address.host, start_others)

    def close(self) -> None:
        self._closed.set()
        self.board.close()

    def _hear_from_all(self, wanted: str, seconds: float, otherwise: str) -> None:
        missing, end = set(range(1, self._place.size)), time.monotonic() + seconds
        while missing:
            if not (message := self.board.next_message(max(0, end - time.monotonic()))):
                raise ConnectionError(f"rank {', '.join(map(str, sorted(missing)))} {otherwise}.")
            rank, kind, _ = message
            if kind == "gone":
                raise ConnectionError(f"rank {rank} died.")
            if kind == wanted:
                missing.discard(rank)

    def _beat(self) -> None:
        while not self._closed.wait(link.SECONDS_BETWEEN_BEATS):
            self.board.tell_all("beat")


def _find_leader(place: Place, note: Path) -> Link:
    end = time.monotonic() + SECONDS_TO_MEET
    while True:
        try:
            # Listing the folder makes NFS forget that the file was not there.
            next(note.parent.iterdir(), None)
            return Link.to(Address(*json.loads(note.read_bytes())), place.rank)
        except (*link.BROKEN, ValueError) as error:  # Not written yet, or left by an earlier job.
            if time.monotonic() > end:
                raise ConnectionError(
                    f"rank {place.rank} did not find rank 0 in {SECONDS_TO_MEET} s ({error}). All "
                    f"nodes must share {note.parent}, and reach rank 0's by its host name or by "
                    "MASTER_ADDR."
                ) from None
            time.sleep(SECONDS_BETWEEN_LOOKS)


def _follow(place: Place, leader: Link, timeout: float) -> list[Result]:
    child: Child | None = None
    is_stopping = False

    def stop(number: int) -> None:
        nonlocal is_stopping
        is_stopping = True
        if child:
            child.stop()

    with contextlib.closing(leader), on_stop_signal(stop):
        try:
            while (message := leader.receive(timeout))[0] not in ("results", "error"):
                if message[0] == "trial":
                    if child:
                        child.kill(after=launch.SECONDS_TO_EXIT)
                    child = launch.start_rank(message[1][0], place, message[1][1])
                    leader.send("started")
                    if is_stopping:
                        child.stop()
        except TimeoutError:
            raise ConnectionError(f"rank 0 stopped answering for {timeout:g} s.") from None
        except link.BROKEN:
            raise ConnectionError("rank 0 died.") from None
        finally:
            if child:
                child.kill(after=launch.SECONDS_TO_EXIT)
        return _end_as_the_leader_did(place, message[1])


def _end_as_the_leader_did(place: Place, value: object) -> list[Result]:
    if isinstance(value, BaseException):
        time.sleep(SECONDS_FOR_THE_LEADER)
        raise value
    assert isinstance(value, list)
    if unfinished := [each for each in value if not each.is_final]:
        for each in unfinished if place.local_rank == 0 else ():  # Each node's log says why.
            print(f"{each.trial}: {each.verdict()}", file=sys.stderr, flush=True)
        time.sleep(SECONDS_FOR_THE_LEADER)
    return value
