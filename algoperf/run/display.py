"""What a person sees of a running trial: a bar on a terminal, plain lines in a log file."""

import datetime
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from algoperf import terminal
from algoperf.run.plan import TrialPlan
from algoperf.run.result import Result

SECONDS_BETWEEN_LINES = 60


class Display:
    def __init__(self, plan: TrialPlan, metric: str, first_step: int) -> None:
        self._plan, self._metric, self._score = plan, metric, ""
        self._since: tuple[float, float] | None = None  # When the pace is measured from.
        self._last_line = time.monotonic()
        console = Console()
        # No refresh thread: it would compete with the submission while the clock runs.
        self._bar = Progress(
            BarColumn(bar_width=16),
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("first step (compiling)", total=1)
        terminal.say(self._heading(first_step))
        if console.is_terminal and not console.is_dumb_terminal:
            self._bar.start()

    def _heading(self, first_step: int) -> str:
        plan, target = self._plan, self._plan.settings.target
        goal = f"target {self._metric} {target:g}" if target is not None else "no target"
        budget = f"{plan.budget:,.0f} {'steps' if plan.counts_steps else 's'}"
        resumed = f", resumed at step {first_step:,}" if first_step else ""
        batch = f"batches of {plan.settings.batch_size}"
        return f"{plan.folder.name}: {goal}, budget {budget}, {batch}{resumed}"

    def show(
        self, step: int, seconds: float, loss: float | str | None, score: float | None = None
    ) -> None:
        """`score` is the validation metric, if an evaluation has just given one."""
        plan, target = self._plan, self._plan.settings.target
        if score is not None:
            self._score = f"{self._metric} {score:.4g}" + ("" if target is None else f"/{target:g}")
        done = (step if plan.counts_steps else seconds) / max(plan.budget, 1e-9)
        done = min(1, max(done, step / (plan.options.max_global_steps or float("inf"))))
        parts = [f"step {step:,}", f"loss {loss:.4g}" if isinstance(loss, float) else ""]
        line = "  ".join(filter(None, [*parts, self._score, f"{seconds:,.1f} s", self._left(done)]))
        if self._bar.live.is_started:
            self._bar.update(self._task, completed=done, description=line, refresh=True)
        elif score is not None or time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            terminal.say(line)
            self._last_line = time.monotonic()

    def _left(self, done: float) -> str:
        """The wall time to the end of the budget. The first step compiles, so it is left out."""
        now = time.monotonic()
        self._since = start, done_then = self._since or (now, done)
        if done in (done_then, 1):
            return ""
        seconds = round((now - start) * (1 - done) / (done - done_then))
        return f"{datetime.timedelta(seconds=seconds)} left at most"

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def show_profile(result: Result) -> None:
    parts = {
        "submission (on the clock)": result.submission_seconds,
        "  of which compiling": result.compile_seconds,
        "init_optimizer_state": result.init_optimizer_seconds,
        "evaluation": result.eval_seconds,
        "logs and checkpoints": result.logging_seconds,
    }
    for name, seconds in parts.items():
        terminal.say(f"{name:<26}{'unknown' if seconds is None else f'{seconds:.2f} s':>12}")
