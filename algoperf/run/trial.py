"""The trial loop: step, evaluate when it is due, and stop for the right reason."""

import contextlib
import dataclasses
import math
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from algoperf import spec, terminal
from algoperf.backend import load_backend
from algoperf.errors import InputError
from algoperf.run import checkpoint, metadata, submission
from algoperf.run.clock import Clock
from algoperf.run.display import Display, show_profile
from algoperf.run.learner import Learner, background_threads
from algoperf.run.norms import NormLog
from algoperf.run.plan import TrialPlan
from algoperf.run.process import on_stop_signal
from algoperf.run.records import Records
from algoperf.run.result import FILE_NAME, Result, Stop
from algoperf.run.tally import Tally
from algoperf.workload.registry import get_definition
from algoperf.workload.workload import Workload

# Between evaluations the host runs ahead of the devices, and waits for them only this often.
SECONDS_BETWEEN_SYNCS = 1.0


def run(plan: TrialPlan, now: Callable[[], float] = time.monotonic) -> Result:
    """Runs the trial to its end, and records how it ended, whatever happens."""
    trial, error = Trial(plan, now), None
    try:
        with contextlib.ExitStack() as resources:
            resources.enter_context(on_stop_signal(trial.interrupt))
            trial.set_up(resources)
            stopped_by = trial.train()
    except KeyboardInterrupt:
        stopped_by = "signal"
    except InputError:
        raise
    except (Exception, SystemExit) as cause:
        traceback.print_exc()
        stopped_by, error = "error", f"{type(cause).__name__}: {cause}"
    result = trial.result(stopped_by, error)
    result.write(plan)
    if plan.options.profile:
        show_profile(result)
    return result


class Trial:
    def __init__(self, plan: TrialPlan, now: Callable[[], float]) -> None:
        self.plan, self.options, self.tally = plan, plan.options, Tally()
        self.backend = load_backend(plan.source.framework)
        self.clock = Clock(self.backend.wait, self.backend.compile_seconds, now)
        self._budget, self._counts_steps = plan.budget, plan.counts_steps
        self._last_step = math.inf if (limit := plan.options.max_global_steps) is None else limit
        self._is_interrupted, self._saved_step = False, -1

    def interrupt(self) -> None:
        self._is_interrupted = True

    def set_up(self, resources: contextlib.ExitStack) -> None:
        """All of this is off the clock."""
        plan, backend = self.plan, self.backend
        backend.configure(tf32=plan.flavor.tf32, cold=plan.scale == "full")
        self.workload = workload = Workload(
            get_definition(plan.workload), plan.source.framework, plan.scale, plan.flavor,
            plan.settings, plan.store,
        )  # fmt: skip
        workload.micro_batches = self.options.micro_batches
        plan.folder.mkdir(exist_ok=True)
        self._resumes = metadata.resumes_so_far(plan.folder)
        metadata.write_metadata(plan, workload, self._resumes)

        self.learner = Learner(plan, workload, submission.load(plan.source))
        resources.callback(self.learner.queue.close)
        self._norms = NormLog(workload, self.learner, self.clock)
        compiles_by_default = plan.scale == "full" or not backend.on_cpu()
        if self.options.torch_compile or (
            self.options.torch_compile is None and compiles_by_default
        ):
            workload.compile(self.learner.params)
        backend.all_finite(self.learner.params)  # Compiles the check.
        with self._counting("init_optimizer_seconds"):
            self.learner.init_optimizer()
        rows = self._restore()

        (plan.folder / FILE_NAME).unlink(missing_ok=True)
        step = self.tally.global_step
        self.records = workload.metrics_logger = Records(plan.folder, rows, step + 1 if step else 0)
        resources.callback(self.records.close)
        self.display = Display(plan, workload.target_metric_name, step)
        resources.callback(self.display.close)
        if self.options.capture_jax_trace:
            resources.enter_context(backend.trace(str(plan.folder)))

    def train(self) -> Stop:
        self.clock.start()
        try:
            stopped_by = self._loop()
            if stopped_by in ("budget", "max_global_steps", "submission"):
                stopped_by = self._evaluate_once() or stopped_by
        finally:
            self.clock.stop()
        if stopped_by != "diverged":
            self._save()
        if stopped_by != "signal":
            last_row = {"score": self.clock.seconds, "preemption_count": self._resumes}
            self.records.append_scalar_metrics(last_row, self.tally.global_step)
        return stopped_by

    def _loop(self) -> Stop:
        tally, next_sync = self.tally, self.clock.seconds + SECONDS_BETWEEN_SYNCS
        while True:
            seconds = self.clock.seconds
            used = tally.global_step if self._counts_steps else seconds
            if self._has_reached_targets():
                return "target"
            if used >= self._budget:
                return "budget"
            if tally.global_step >= self._last_step:
                return "max_global_steps"
            if self._is_interrupted:
                return "signal"
            if used >= tally.next_evaluation and tally.global_step > (tally.evaluated_step or 0):
                if stopped_by := self._evaluate_once():
                    return stopped_by
            elif seconds >= next_sync:
                next_sync = seconds + SECONDS_BETWEEN_SYNCS
                if not self._sync():
                    return "diverged"
            else:
                try:
                    self._step(tally.global_step)
                except spec.TrainingCompleteError:
                    return "submission"
                tally.global_step += 1

    def _step(self, step: int) -> None:
        if (period := self.options.log_norms_every) and (step + 1) % period == 0:
            with self._norms.around_step(step):
                self.learner.step(step, self._train_state)
        else:
            self.learner.step(step, self._train_state)

    def _has_reached_targets(self) -> bool:
        if self.tally.steps_to_target is None:
            return False
        wants_test = (
            self.options.train_to_test_target and self.plan.settings.test_target is not None
        )
        return self.tally.test_target_reached or not wants_test

    def _train_state(self) -> dict[str, Any]:
        return self.tally.train_state(self.clock.seconds, self.workload.seconds_per_step)

    def _sync(self) -> bool:
        """Returns whether the weights are still finite."""
        with self.clock.paused(), self._counting("logging_seconds"):
            self.display.show(self.tally.global_step, self.clock.seconds, self.records.latest_loss)
            # A budget in steps must end the same on any machine, so there only evaluations look.
            return self._counts_steps or self.backend.all_finite(self.learner.params)

    def _is_over_time(self) -> bool:
        return not self._counts_steps and self.clock.seconds > self._budget

    def _evaluate_once(self) -> Stop | None:
        """Evaluates, unless this step has been. Returns a reason to stop, if it finds one."""
        tally, step = self.tally, self.tally.global_step
        if step == tally.evaluated_step or self._is_over_time():
            return None
        if not self.options.skip_evals:
            self.learner.prepare_for_eval(step)
        with self.clock.paused():
            if not self.backend.all_finite(self.learner.params):
                return "diverged"
            if self._is_over_time():  # Only now is the time of the queued work known.
                return "budget"
            period = self.plan.settings.eval_period
            last = step - step % period if self._counts_steps else self.clock.seconds
            tally.evaluated_step, tally.next_evaluation = step, last + period
            self._flag_background_threads()
            if not self.options.skip_evals:
                self._evaluate()
            self._save()
        return "target" if self._has_reached_targets() else None

    def _evaluate(self) -> None:
        tally, workload, learner = self.tally, self.workload, self.learner
        step, seconds, size = tally.global_step, self.clock.seconds, workload.eval_batch_size
        with self._counting("eval_seconds"):
            metrics = workload.eval_model(size, learner.params, learner.model_state)
        with self._counting("logging_seconds"):
            tally.count_evaluation(workload, metrics, seconds)
            row = metrics | {"global_step": step, "preemption_count": self._resumes}
            self.records.append_evaluation(row | tally.times(seconds), step)
            told = {name: value for name, value in row.items() if not name.startswith("test/")}
            told |= tally.times(seconds, workload.seconds_per_step)
            learner.eval_results.append((step, told))
            score = metrics[f"validation/{workload.target_metric_name}"]
            self.display.show(step, seconds, self.records.latest_loss, score)

    def _flag_background_threads(self) -> None:
        for name in set(background_threads()) - set(self.tally.background_threads):
            terminal.warn(f"the thread {name!r} is alive while the clock is paused.")
            self.tally.background_threads.append(name)

    @contextlib.contextmanager
    def _counting(self, field: str) -> Iterator[None]:
        """Adds the time of some work off the clock to a field of the tally."""
        start = self.clock.now()
        yield
        self.backend.wait()
        setattr(self.tally, field, getattr(self.tally, field) + self.clock.now() - start)

    def _state(self, rows: tuple[int, int]) -> dict[str, Any]:
        return self.learner.state() | {
            "tally": dataclasses.asdict(self.tally),
            "clock": (self.clock.charged, self.clock.compiling),
            "log_rows": rows,
        }

    def _save(self) -> None:
        step, keep_older = self.tally.global_step, self.options.save_intermediate_checkpoints
        if self.options.save_checkpoints and step != self._saved_step:
            with self._counting("logging_seconds"):
                state = self._state(self.records.rows)
                checkpoint.save(self.plan.folder, step, state, self.backend, keep_older)
            self._saved_step = step

    def _restore(self) -> tuple[int, int]:
        """Goes back to the last checkpoint, if any. Returns how many rows the logs had then."""
        state = checkpoint.restore(self.plan.folder, self._state((0, 0)), self.backend)
        if state is None:
            return 0, 0
        self.learner.load(state)
        self.tally = Tally(**state["tally"])
        self.clock.charged, self.clock.compiling = state["clock"]
        return state["log_rows"]

    def result(self, stopped_by: Stop, error: str | None) -> Result:
        tally, steps = self.tally, self.tally.steps_to_target
        return dataclasses.replace(
            Result.of(self.plan, stopped_by, has_reached=steps is not None),
            best_metric=tally.best_metric,
            global_step=tally.global_step,
            seconds_to_target=tally.seconds_to_target,
            steps_to_target=steps,
            rows_to_target=None if steps is None else steps * self.plan.settings.batch_size,
            submission_seconds=self.clock.seconds,
            compile_seconds=self.clock.compiling,
            init_optimizer_seconds=tally.init_optimizer_seconds,
            eval_seconds=tally.eval_seconds,
            logging_seconds=tally.logging_seconds,
            background_threads=tally.background_threads,
            error=error,
        )
