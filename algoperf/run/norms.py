"""`--log_norms_every`: each tensor's gradient, update and parameter norms, off the clock.

The harness measures them from outside, so it works for any submission. The gradient is its own:
that of the plain mean loss, without dropout, on the batch that is next in the queue.
"""

import contextlib
import importlib
from collections.abc import Iterator

from algoperf.backend import FRAMEWORKS
from algoperf.run.clock import Clock
from algoperf.run.learner import Learner
from algoperf.workload.workload import Workload


class NormLog:
    def __init__(self, workload: Workload, learner: Learner, clock: Clock) -> None:
        self._workload, self._learner, self._clock = workload, learner, clock
        module = f"algoperf.{FRAMEWORKS[workload.framework]}_backend.norms"
        self._norms = importlib.import_module(module).Norms(workload)

    @contextlib.contextmanager
    def around_step(self, step: int) -> Iterator[None]:
        learner, backend = self._learner, self._workload.backend
        with self._clock.paused():
            random_state, batch = backend.random_state(), learner.queue.peek()
            found = {"grad": self._norms.before(learner.params, learner.model_state, batch)}
            backend.set_random_state(random_state)
        yield
        with self._clock.paused():
            found["update"], found["param"] = self._norms.after(learner.params)
            row = {f"{kind}_norm/{name}": x for kind in found for name, x in found[kind].items()}
            if self._workload.metrics_logger is not None:
                self._workload.metrics_logger.append_scalar_metrics(row, step)
