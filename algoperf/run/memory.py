"""When a batch does not fit in memory: finds, by trying, how much of it would."""

import contextlib
import dataclasses
import gc
import re
import resource
import sys
from collections.abc import Iterator

import psutil

from algoperf.backend import load_backend
from algoperf.errors import InputError
from algoperf.run import submission
from algoperf.run.learner import Learner, make_workload
from algoperf.run.plan import TrialPlan
from algoperf.run.tally import Tally

# Neither framework has one class for it on all devices.
OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory|can't allocate memory", re.IGNORECASE)
SHARED_STEP = re.compile(r"algoperf\.\w+_backend\.step")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(OUT_OF_MEMORY.search(str(error)))
    )


@contextlib.contextmanager
def within_the_machine(on_cpu: bool) -> Iterator[None]:
    """Linux grants more memory than it has, and then kills without a word. This raises instead."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if on_cpu and sys.platform == "linux" and before[0] == resource.RLIM_INFINITY:
        most = psutil.virtual_memory().total + psutil.swap_memory().total
        resource.setrlimit(resource.RLIMIT_DATA, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def what_would_fit(plan: TrialPlan) -> str:
    """Call it once nothing refers to the failed trial's tensors."""
    size, can_cut = plan.settings.batch_size, _takes_micro_batches(plan)
    for parts in _divisors_above(size, plan.options.micro_batches if can_cut else 1):
        rows = size // parts
        if can_cut and _fits(plan, rows, parts):
            return f"Micro-batches of {rows:,} rows fit: pass --micro_batches={parts}."
        if not can_cut and _fits(plan, rows, 1):
            return (
                f"{rows:,} rows at once fit. Take the gradient in {parts} micro-batches of that "
                f"size, or pass --config.batch_size={rows}."
            )
    return "No micro-batch fits either. The model and the optimizer's state need more memory."


def _takes_micro_batches(plan: TrialPlan) -> bool:
    """Whether the flag of that name has an effect. Packed graphs cannot be cut."""
    update = submission.load(plan.source).update_params
    is_shared = SHARED_STEP.fullmatch(getattr(update, "__module__", ""))
    is_packed = make_workload(plan).definition.dataset.join
    return bool(
        is_shared and not is_packed and not (plan.hyperparameters or {}).get("micro_batches")
    )


def _divisors_above(size: int, parts: int) -> Iterator[int]:
    """Each is at least twice the one before, so that there are few to try."""
    for count in range(parts + 1, size + 1):
        if count >= 2 * parts and size % count == 0:
            yield (parts := count)


def _fits(plan: TrialPlan, rows: int, parts: int) -> bool:
    steps = 2  # Some optimizers make their state only in the first.
    if load_backend(plan.source.framework).on_cpu():  # There a whole step could take an hour.
        steps, parts = 1, min(parts, 2)
    plan = dataclasses.replace(
        plan,
        settings=dataclasses.replace(plan.settings, batch_size=rows * parts),
        options=dataclasses.replace(plan.options, micro_batches=parts),
    )
    gc.collect()
    workload = make_workload(plan)
    try:
        with within_the_machine(workload.backend.on_cpu()):
            learner = Learner(plan, workload, submission.load(plan.source))
            with contextlib.closing(learner.queue):
                learner.init_optimizer()
                for step in range(steps):
                    learner.step(step, lambda: Tally().train_state(0, 0, None))
                workload.backend.wait()
    except Exception as error:
        # Too few rows for the devices, or for the largest graph, do not fit either.
        if is_out_of_memory(error) or isinstance(error, InputError):
            return False
        raise
    return True
