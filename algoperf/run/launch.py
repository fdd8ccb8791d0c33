"""Runs a trial on one rank or on several, each of which is then a fresh process."""

import contextlib
import os
import sys
from collections.abc import Callable

from algoperf.backend import load_backend
from algoperf.data.threads import WORKERS
from algoperf.errors import InputError
from algoperf.ranks import team
from algoperf.ranks.link import BROKEN, LOOPBACK, Address, Switchboard
from algoperf.ranks.place import Place
from algoperf.run import ending, result
from algoperf.run.failures import describe, trace_of
from algoperf.run.hub import Hub, RankError
from algoperf.run.plan import TrialPlan
from algoperf.run.process import Child, on_stop_signal

SECONDS_TO_EXIT = 5  # For a rank that has done its work.


def on_this_node(plan: TrialPlan) -> result.Result:
    """In this process if one is enough. Else it starts the ranks, and watches them."""
    size = plan.options.processes or load_backend(plan.source.framework).processes_per_node()
    if size == 1:
        return ending.run(plan)
    return lead(plan, [Place(rank, size, rank, size) for rank in range(size)])


def lead(
    plan: TrialPlan,
    places: list[Place],
    host: str = LOOPBACK,
    start_others: Callable[[Address], None] = lambda address: None,
) -> result.Result:
    """Starts the ranks at `places`, and records how the trial ends if they cannot."""
    with contextlib.ExitStack() as resources:
        board = resources.enter_context(contextlib.closing(Switchboard(host)))
        start_others(board.address)
        children = {place.rank: start_rank(plan, place, board.address) for place in places}
        for child in children.values():
            resources.callback(child.kill)
            resources.enter_context(on_stop_signal(child.stop))
        try:
            outcome = Hub(board, places[0].size, children, plan.options.rank_timeout).serve()
        except RankError as error:
            failure = error
        else:
            for child in children.values():
                child.kill(after=SECONDS_TO_EXIT)
            return outcome
    if finished := result.read_if_final(plan):  # The trouble came only as the ranks left.
        return finished
    if failure.details:
        print(failure.details, file=sys.stderr, flush=True)
    return result.write_crash(plan, str(failure), failure.step)


def start_rank(plan: TrialPlan, place: Place, leader: Address) -> Child:
    return Child(_be_rank, plan, place, leader)


def _be_rank(plan: TrialPlan, place: Place, leader: Address) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, WORKERS // place.local_size)))
    ranks = team.join(place, leader)
    assert ranks.link
    try:
        backend = load_backend(plan.source.framework)
        # The framework's own limit is longer, so that the hub is first, and names the rank.
        with backend.connected(ranks, 2 * max(plan.options.rank_timeout, 1800)):
            outcome = ending.run(plan)
        return ranks.link.send("done", outcome)
    except InputError as error:
        message: tuple[str, object] = "refused", str(error)
    except BaseException as error:
        message = "raised", (describe(error), ranks.step, trace_of(error))
    # Leaving now would only make the other ranks raise too.
    with contextlib.suppress(*BROKEN):
        ranks.link.send(*message)
        while True:
            ranks.link.receive()
    os._exit(1)
