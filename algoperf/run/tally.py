"""How far a trial has come, and how much of that a submission is told."""

import dataclasses
import math
from typing import Any

from algoperf.workload.workload import Workload


@dataclasses.dataclass
class Tally:
    global_step: int = 0
    next_evaluation: float = 0  # In the budget's unit. So the first step is followed by one.
    evaluated_step: int | None = None
    best_metric: float | None = None
    steps_to_target: int | None = None
    seconds_to_target: float | None = None
    test_target_reached: bool = False
    init_optimizer_seconds: float = 0.0
    eval_seconds: float = 0.0
    logging_seconds: float = 0.0
    last_eval_time: float = 0.0
    background_threads: list[str] = dataclasses.field(default_factory=list)

    def count_evaluation(
        self, workload: Workload, metrics: dict[str, float], seconds: float, unix_time: float
    ) -> None:
        value = metrics[f"validation/{workload.target_metric_name}"]
        is_first = self.best_metric is None and math.isfinite(value)
        if is_first or workload.definition.meets(value, self.best_metric):
            self.best_metric = value
        if self.steps_to_target is None and workload.has_reached_validation_target(metrics):
            self.steps_to_target, self.seconds_to_target = self.global_step, seconds
        self.test_target_reached |= workload.has_reached_test_target(metrics)
        nominal = workload.seconds_per_step
        self.last_eval_time = self.global_step * nominal if nominal else unix_time

    def times(self, seconds: float, nominal_step: float | None = None) -> dict[str, float]:
        """The logs' columns of time. Nominal ones depend on nothing but the step."""
        evaluating, logging = self.eval_seconds, self.logging_seconds
        if nominal_step:
            seconds, evaluating, logging = self.global_step * nominal_step, 0.0, 0.0
        return {
            "score": seconds,
            "total_duration": seconds + evaluating + logging,
            "accumulated_submission_time": seconds,
            "accumulated_eval_time": evaluating,
            "accumulated_logging_time": logging,
        }

    def train_state(
        self, seconds: float, unix_time: float, nominal_step: float | None
    ) -> dict[str, Any]:
        times = self.times(seconds, nominal_step)
        return {
            "validation_goal_reached": self.steps_to_target is not None,
            "test_goal_reached": False,  # Nothing about the test split reaches a submission.
            "is_time_remaining": True,
            "training_complete": False,
            "last_eval_time": self.last_eval_time,
            "last_step_end_time": times["score"] if nominal_step else unix_time,
            "accumulated_submission_time": times["accumulated_submission_time"],
            "accumulated_eval_time": times["accumulated_eval_time"],
            "accumulated_logging_time": times["accumulated_logging_time"],
        }
