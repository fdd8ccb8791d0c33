"""What the ranks' leader makes of what it hears, and how ranks find their places."""

import contextlib
import socket
import types
from multiprocessing import AuthenticationError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.ranks.link import LOOPBACK, Link, Switchboard
from algoperf.ranks.place import Place
from algoperf.ranks.team import Beat, Team
from algoperf.run import hub
from algoperf.run.pace import SharedPace


def verdict(monkeypatch, script, size=3):
    """`script` gives the messages of each second."""
    clock, waiting = types.SimpleNamespace(now=0), []

    def next_message(timeout):
        if not waiting:
            clock.now += 1
            waiting.extend([*script(clock.now), None])
        return waiting.pop(0)

    monkeypatch.setattr(hub, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    board = types.SimpleNamespace(next_message=next_message, links={})
    with pytest.raises(hub.RankError) as raised:
        hub.Hub(board, size, {}, timeout=10).serve()
    return str(raised.value), clock.now


def beats(*progress, step=7):
    return [(rank, "beat", Beat(each, step)) for rank, each in enumerate(progress) if each]


@pytest.mark.parametrize(
    ("progress", "words"),
    [
        ([(9, 5), (9, 5), (8, 5)], "rank 2 hung"),
        ([(9, 5), (9, 4), (9, 5)], "rank 1 hung"),
        ([None, (9, 5), (8, 5)], "rank 0 stopped answering"),
    ],
)
def test_of_ranks_that_stand_still_the_one_behind_is_named(monkeypatch, progress, words):
    message, seconds = verdict(monkeypatch, lambda now: beats(*progress))
    assert message.startswith(words) and 10 < seconds < 14


def test_slow_progress_and_a_long_start_are_no_hang(monkeypatch):
    def script(now):
        if now == 1000:
            return [(2, "gone", None)]
        return beats(*[(max(0, now - 800) // 9, 0)] * 3, step=int(now > 810))

    assert verdict(monkeypatch, script) == ("rank 2 died", 1000)


def test_a_death_is_reported_and_not_the_errors_that_it_causes(monkeypatch):
    messages = [(0, "raised", ("Connection reset", 7, "")), (1, "gone", None)]
    assert verdict(monkeypatch, lambda now: messages)[0] == "rank 1 died"


def test_only_those_who_know_the_secret_are_heard():
    with contextlib.closing(Switchboard(LOOPBACK)) as board:
        with pytest.raises(AuthenticationError):
            Link.to(board.address._replace(secret="guess"), 1)
        with socket.create_connection(board.address[:2]):  # One that says nothing blocks nobody.
            Link.to(board.address, 2).close()
            assert [board.next_message(30)[:2] for _ in range(2)] == [(2, "joined"), (2, "gone")]


SRUN = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_STEP_NUM_NODES=2"
MPIRUN = " ".join(
    f"OMPI_COMM_WORLD_{each}" for each in ("RANK=3", "SIZE=4", "LOCAL_RANK=0", "LOCAL_SIZE=1")
)


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ("SLURM_NTASKS=8 SLURM_PROCID=0", Place()),  # A batch script, not started by srun.
        (SRUN, Place(5, 8, 1, 4)),
        (f"{SRUN} {MPIRUN}", Place(3, 4, 0, 1)),
        (f"{SRUN} RANK=4 WORLD_SIZE=6 LOCAL_RANK=1 LOCAL_WORLD_SIZE=3", Place(4, 6, 1, 3)),
    ],
)
def test_the_innermost_launcher_gives_the_place(monkeypatch, variables, place):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    assert Place.from_environment() == place


@given(st.floats(1e-3, 3), st.floats(0.1, 20))
def test_ranks_sync_seldom_yet_within_a_step_of_a_deadline(step_seconds, deadline):
    clock, step, syncs = types.SimpleNamespace(charged=0.0), 0, 0
    pace = SharedPace(clock, Team(Place()))
    pace.plan(0, deadline)
    while pace.seconds() < deadline:
        step += 1
        if pace.is_sync_due(step):
            clock.charged, syncs = step * step_seconds, syncs + 1
            pace.plan(step, deadline)
    assert clock.charged <= deadline + step_seconds * 1.001
    assert syncs <= 2 * deadline + 15
