"""The trial loop: step, evaluate when it is due, and stop for the right reason."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

from algoperf import spec, terminal
from algoperf.backend import load_backend
from algoperf.data.locate import cache_dir
from algoperf.files import remove_partial_files
from algoperf.ranks import team
from algoperf.run import metadata, submission
from algoperf.run.clock import Clock
from algoperf.run.display import Display
from algoperf.run.learner import Learner, background_threads, make_workload
from algoperf.run.norms import NormLog
from algoperf.run.pace import Pace, SharedPace
from algoperf.run.plan import TrialPlan
from algoperf.run.records import Records
from algoperf.run.result import FILE_NAME, Result, Stop, time_to_beat
from algoperf.run.saver import Saver
from algoperf.run.tally import Tally
from algoperf.run.wandb_log import WandbLog
from algoperf.workload.settings import check_device_count


class Trial:
    """Each rank has one. They take every decision from values that all have agreed on."""

    def __init__(self, plan: TrialPlan, now: Callable[[], float]) -> None:
        self.plan, self.options, self.tally = plan, plan.options, Tally()
        self.backend, self.ranks = load_backend(plan.source.framework), team.current()
        self.clock = Clock(self.backend.wait, self.backend.compile_seconds, now, self.ranks.gather)
        self._pace = SharedPace(self.clock, self.ranks) if self.ranks.size > 1 else Pace(self.clock)
        self.records: Records | None = None  # Only rank 0 has these two.
        self.display: Display | None = None
        self._budget, self._counts_steps = plan.budget, plan.counts_steps
        self._last_step = math.inf if (limit := plan.options.max_global_steps) is None else limit
        self._has_signal = self._is_interrupted = False
        self.activity: Literal["training", "evaluating", "saving"] = "training"
        self._time_to_beat = math.inf

    def interrupt(self, signal_number: int) -> None:
        self._has_signal = True
        self._is_interrupted |= self.ranks.size == 1  # Several learn of it at their next sync.

    def set_up(self, resources: contextlib.ExitStack) -> None:
        """All of this is off the clock."""
        plan, backend = self.plan, self.backend
        backend.configure(tf32=plan.flavor.tf32, cold=plan.scale == "full")
        check_device_count(plan.settings, len(backend.devices()))
        self.workload = workload = make_workload(plan)
        plan.folder.mkdir(exist_ok=True)
        self._resumes = self.ranks.first(metadata.resumes_so_far(plan.folder))
        metadata.write_metadata(plan, workload, self._resumes)

        loaded = submission.load(plan.source)
        with self._keeping_compiled():
            self.learner = Learner(plan, workload, loaded)
            backend.all_finite(self.learner.params)  # Compiles the check.
        resources.callback(self.learner.queue.close)
        self._norms = NormLog(workload, self.learner, self.clock)
        compiles_by_default = plan.scale == "full" or not backend.on_cpu()
        if self.options.torch_compile or (
            self.options.torch_compile is None and compiles_by_default
        ):
            workload.compile(self.learner.params)
        with self._counting("init_optimizer_seconds"), self._keeping_compiled():
            self.learner.init_optimizer()
        self._saver = Saver(plan, backend, self.learner, self.clock)
        self.tally, rows = self._saver.restore(self.tally)
        if self.ranks.rank == 0:
            self._open_logs(rows, resources)

    def _open_logs(self, rows: tuple[int, int], resources: contextlib.ExitStack) -> None:
        plan, step = self.plan, self.tally.global_step
        (plan.folder / FILE_NAME).unlink(missing_ok=True)
        remove_partial_files(plan.folder)
        wandb = WandbLog(plan) if self.options.use_wandb else None
        self.records = Records(plan.folder, rows, step + 1 if step else 0, wandb)
        self.workload.metrics_logger = self.records
        resources.callback(self.records.close)
        self.display = Display(plan, self.workload.target_metric_name, step)
        resources.callback(self.display.close)
        if self.options.capture_jax_trace:
            resources.enter_context(self.backend.trace(str(plan.folder)))

    def train(self) -> Stop:
        self._look_at_rivals()
        self._plan_next_sync()
        self.clock.start()
        stopped_by = self._loop()
        if stopped_by in ("budget", "max_global_steps", "submission"):
            stopped_by = self._evaluate_once() or stopped_by
        self.clock.stop()
        if stopped_by != "diverged":
            self._save()
        if stopped_by != "signal" and self.records:
            last_row = {"score": self.clock.seconds, "preemption_count": self._resumes}
            self.records.append_scalar_metrics(last_row, self.tally.global_step)
            self.records.commit()
        return stopped_by

    def _loop(self) -> Stop:
        tally, ranks = self.tally, self.ranks
        while True:
            if self._pace.is_sync_due(tally.global_step) and not self._sync():
                return "diverged"
            used = tally.global_step if self._counts_steps else self._pace.seconds()
            if stopped_by := self._reason_to_stop(used):
                return stopped_by
            if used >= tally.next_evaluation and tally.global_step > (tally.evaluated_step or 0):
                if stopped_by := self._evaluate_once():
                    return stopped_by
                continue
            try:
                self._step(tally.global_step)
            except spec.TrainingCompleteError:
                return "submission"
            tally.global_step = ranks.step = tally.global_step + 1
            ranks.work_done += 1

    def _reason_to_stop(self, used: float) -> Stop | None:
        if self._has_reached_targets():
            return "target"
        if used >= self._budget:
            return "budget"
        if self.tally.global_step >= self._last_step:
            return "max_global_steps"
        if used > self._time_to_beat and self.tally.steps_to_target is None:
            return "beaten"
        return "signal" if self._is_interrupted else None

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
        seconds, unix_time = self._pace.told(self.tally.global_step)
        return self.tally.train_state(seconds, unix_time, self.workload.seconds_per_step)

    def _sync(self) -> bool:
        """Returns whether the weights are still finite."""
        with self.clock.paused():
            with self._counting("logging_seconds"):
                self._show()
                # A budget in steps must end the same on any machine: there only evaluations look.
                is_finite = self._counts_steps or self._is_finite()
            wishes = self.ranks.gather((self._has_signal, self._saver.is_due()))
            has_signal, is_save_due = map(any, zip(*wishes, strict=True))
            self._is_interrupted |= has_signal
            if is_finite and is_save_due:
                self._save(is_stopgap=True)
            self._plan_next_sync()
        return is_finite

    def _plan_next_sync(self) -> None:
        due = min(self.tally.next_evaluation, self._budget, self._time_to_beat)
        self._pace.plan(self.tally.global_step, math.inf if self._counts_steps else due)

    def _is_finite(self) -> bool:
        return all(self.ranks.gather(self.backend.all_finite(self.learner.params)))

    def _show(self, score: float | None = None) -> None:
        if self.records and self.display:
            step, loss = self.tally.global_step, self.records.latest_loss
            self.display.show(step, self.clock.seconds, loss, score)
            if self.records.wandb:
                self.records.wandb.flush()

    def _look_at_rivals(self) -> None:
        if self.options.stop_when_beaten:
            found = math.inf if self.ranks.rank else time_to_beat(self.plan)
            self._time_to_beat = self.ranks.first(found)

    def _is_over_time(self) -> bool:
        return not self._counts_steps and self._pace.seconds() > self._budget

    def _evaluate_once(self) -> Stop | None:
        """Evaluates, unless this step has been. Returns a reason to stop, if it finds one."""
        tally, step = self.tally, self.tally.global_step
        if step == tally.evaluated_step or self._is_over_time():
            return None
        if not self.options.skip_evals:
            self.learner.prepare_for_eval(step)
        with self.clock.paused():
            if not self._is_finite():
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
            self._look_at_rivals()
            self._plan_next_sync()
        return "target" if self._has_reached_targets() else None

    def _evaluate(self) -> None:
        tally, workload, learner = self.tally, self.workload, self.learner
        step, seconds, size = tally.global_step, self.clock.seconds, workload.eval_batch_size
        with self._counting("eval_seconds"), self._keeping_compiled():
            self.activity = "evaluating"
            metrics = workload.eval_model(size, learner.params, learner.model_state)
            self.activity = "training"
        with self._counting("logging_seconds"):
            metrics, unix_time = self.ranks.first((metrics, time.time()))
            tally.count_evaluation(workload, metrics, seconds, unix_time)
            row = metrics | {"global_step": step, "preemption_count": self._resumes}
            if self.records:
                self.records.append_evaluation(row | tally.times(seconds), step)
            told = {name: value for name, value in row.items() if not name.startswith("test/")}
            told |= tally.times(seconds, workload.seconds_per_step)
            learner.eval_results.append((step, told))
            self._show(metrics[f"validation/{workload.target_metric_name}"])

    def _flag_background_threads(self) -> None:
        ours = self.records.wandb.threads if self.records and self.records.wandb else []
        found = set[str]().union(*self.ranks.gather(set(background_threads()) - set(ours)))
        for name in sorted(found - set(self.tally.background_threads)):
            if self.ranks.rank == 0:
                terminal.warn(f"the thread {name!r} is alive while the clock is paused.")
            self.tally.background_threads.append(name)

    def _keeping_compiled(self) -> contextlib.AbstractContextManager[None]:
        return self.backend.keeping_compiled(cache_dir() / "compiled")

    @contextlib.contextmanager
    def _counting(self, field: str) -> Iterator[None]:
        """Adds the time of some work off the clock to a field of the tally."""
        start = self.clock.now()
        yield
        self.backend.wait()
        seconds = max(self.ranks.gather(self.clock.now() - start))
        setattr(self.tally, field, getattr(self.tally, field) + seconds)

    def _save(self, *, is_stopgap: bool = False) -> None:
        if self._saver.lacks(self.tally):
            with self._counting("logging_seconds"):
                rows = self.records.commit() if self.records else (0, 0)
                self.activity = "saving"
                self._saver.save(self.tally, rows, is_stopgap=is_stopgap)
                self.activity = "training"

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
