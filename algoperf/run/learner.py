"""The submission at work: its state, and the calls into it that the API fixes."""

import collections
import concurrent.futures.thread
import random
import sys
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.backend import KEYS_PER_STEP, STEPS_PER_KEY_BLOCK
from algoperf.data import stream
from algoperf.ranks import link
from algoperf.run.plan import TrialPlan
from algoperf.run.submission import Submission
from algoperf.workload.registry import get_definition
from algoperf.workload.workload import Workload

# Threads of the input queue and of the frameworks' compilers, by how their names begin.
EXPECTED_THREADS = (
    "MainThread",
    stream.THREAD_NAME,
    link.THREAD_NAME,
    "Inductor",
    "subproc_worker",
    "tqdm_monitor",
)
POOL_LOOP = concurrent.futures.thread._worker.__code__


def make_workload(plan: TrialPlan) -> Workload:
    problem = plan.scale, plan.flavor, plan.settings, plan.store
    workload = Workload(get_definition(plan.workload), plan.source.framework, *problem)
    workload.micro_batches, workload.precision = plan.options.micro_batches, plan.options.precision
    return workload


class Learner:
    def __init__(self, plan: TrialPlan, workload: Workload, submission: Submission) -> None:
        self._workload, self._submission, backend = workload, submission, workload.backend
        data, model, self._optimizer_seed, self._step_seed, self._prepare_seed = map(
            int, np.random.SeedSequence(plan.seed).generate_state(5)
        )
        point = plan.hyperparameters
        self._hyperparameters = (
            None if point is None else collections.namedtuple("Hyperparameters", point)(**point)
        )
        size = plan.settings.batch_size
        self.queue = workload._build_input_queue(backend.key(data), "train", None, size)
        params, self.model_state = workload.init_model_fn(backend.key(model))
        self.params = backend.distribute(params)
        # For submissions that draw from these. Like the keys, they are the same on all ranks.
        random.seed(plan.seed)
        np.random.seed(plan.seed)
        self.optimizer_state: spec.OptimizerState = None
        self.eval_results: spec.EvalResults = []
        # Drawing the first keys now keeps the harness's own compilation off the clock.
        self._block, self._keys = 0, backend.key_block(self._step_seed, 0)

    def init_optimizer(self) -> None:
        rng = self._workload.backend.key(self._optimizer_seed)
        self.optimizer_state = self._submission.init_optimizer_state(
            self._workload, self.params, self.model_state, self._hyperparameters, rng
        )

    def step(self, step: int, train_state: Callable[[], Mapping[str, Any]]) -> None:
        block, place = divmod(step, STEPS_PER_KEY_BLOCK)
        if block != self._block:
            self._block, self._keys = (
                block,
                self._workload.backend.key_block(self._step_seed, block),
            )
        batch = self._submission.data_selection(
            self._workload,
            self.queue,
            self.optimizer_state,
            self.params,
            self.model_state,
            self._hyperparameters,
            step,
            self._keys[place * KEYS_PER_STEP],
        )
        arguments = {"batch": batch, "rng": self._keys[place * KEYS_PER_STEP + 1]}
        if self._submission.takes_train_state:
            arguments["train_state"] = types.MappingProxyType(train_state())
        self._update(self._submission.update_params, step, arguments)

    def prepare_for_eval(self, step: int) -> None:
        if self._submission.prepare_for_eval:
            rng = self._workload.backend.key_block(self._prepare_seed, step)[0]
            self._update(self._submission.prepare_for_eval, step, {"rng": rng})

    def _update(self, function: Callable[..., Any], step: int, more: dict[str, Any]) -> None:
        self.optimizer_state, self.params, self.model_state = function(
            workload=self._workload,
            current_param_container=self.params,
            current_params_types=self._workload.model_params_types,
            model_state=self.model_state,
            hyperparameters=self._hyperparameters,
            loss_type=self._workload.loss_type,
            optimizer_state=self.optimizer_state,
            eval_results=self.eval_results,
            global_step=step,
            **more,
        )

    def state(self) -> dict[str, Any]:
        """All ranks ask for it together."""
        backend = self._workload.backend
        return {
            "params": backend.agreed(self.params),
            "model_state": self.model_state,
            "optimizer_state": self.optimizer_state,
            "eval_results": self.eval_results,
            "data_position": self.queue.position,
            "random_state": backend.random_state(),
            "host_random_state": (random.getstate(), np.random.get_state()),
        }

    def load(self, state: dict[str, Any]) -> None:
        backend = self._workload.backend
        # A module is filled in place, and stays in the wrapper that averages its gradients.
        if state["params"] is not backend.agreed(self.params):
            self.params = state["params"]
        self.model_state = state["model_state"]
        self.optimizer_state, self.eval_results = state["optimizer_state"], state["eval_results"]
        self.queue.seek(state["data_position"])
        self.queue.peek()  # Packed data is gone through up to there, and that was charged before.
        backend.set_random_state(state["random_state"])
        if host := state.get("host_random_state"):  # Format 1 lacks it.
            random.setstate(host[0])
            np.random.set_state(host[1])


def background_threads() -> list[str]:
    """Returns the threads that could work for the submission while the clock is paused."""
    # A pool's thread that waits in the pool's own loop has been given nothing to do.
    idle = {ident for ident, top in sys._current_frames().items() if top.f_code is POOL_LOOP}
    names = (thread.name for thread in threading.enumerate() if thread.ident not in idle)
    return [name for name in names if not name.startswith(EXPECTED_THREADS)]
