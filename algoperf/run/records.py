"""A trial's logs: the official CSV files, and the same numbers for TensorBoard."""

import csv
import io
import itertools
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from algoperf.files import as_text, replacing, sync
from algoperf.run.wandb_log import WandbLog

Row = Mapping[str, float | str]


class CsvLog:
    """Rows are appended. The file is written anew, atomically, only when it gains a column."""

    def __init__(self, path: Path, rows_to_keep: int = 0) -> None:
        self.rows = rows_to_keep
        self._path = path
        self._columns: list[str] = []
        if rows_to_keep:
            self._rewrite([])
        else:
            path.unlink(missing_ok=True)

    def append(self, row: Row) -> None:
        cells = {str(as_text(name)): as_text(value) for name, value in row.items()}
        if new := [name for name in cells if name not in self._columns]:
            self._rewrite(new if self._columns else sorted(new))
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(cells)
        self.rows += 1

    def sync(self) -> None:
        if self.rows:
            sync(self._path)

    def _rewrite(self, new_columns: list[str]) -> None:
        with (
            self._path.open("a+", encoding="utf-8", newline="") as old,
            replacing(self._path) as new,
        ):
            old.seek(0)
            reader = csv.DictReader(old)
            self._columns = [*(reader.fieldnames or []), *new_columns]
            text = io.TextIOWrapper(new, encoding="utf-8", newline="")
            writer = csv.DictWriter(text, self._columns, lineterminator="\n")
            writer.writeheader()
            kept = list(itertools.islice(reader, self.rows))
            writer.writerows(kept)
            self.rows = len(kept)
            text.detach()


class EventLog:
    """Writes in the caller's thread. TensorBoard's own writer would work on, off the clock."""

    def __init__(self, folder: Path, first_step: int) -> None:
        path = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"
        self._writer = RecordWriter(path.open("wb", buffering=0))
        self._write(Event(file_version="brain.Event:2"))
        # Tells TensorBoard to forget what an interrupted run logged from this step on.
        self._write(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def append(self, row: Row, step: int) -> None:
        event = Event(step=step)
        for name, value in row.items():
            if not isinstance(value, str):
                event.summary.value.add(tag=name, simple_value=value)
        self._write(event)

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())

    def close(self) -> None:
        self._writer.close()


class Records:
    """Submissions know this as `workload.metrics_logger`."""

    def __init__(
        self,
        folder: Path,
        rows_to_keep: tuple[int, int],
        first_step: int,
        wandb: WandbLog | None = None,
    ) -> None:
        self.wandb = wandb
        self.latest_loss: float | str | None = None
        self._measurements = CsvLog(folder / "measurements.csv", rows_to_keep[0])
        self._evaluations = CsvLog(folder / "eval_measurements.csv", rows_to_keep[1])
        self._events = EventLog(folder, first_step)

    def commit(self) -> tuple[int, int]:
        """Returns how many rows the logs have, once those are on disk."""
        self._measurements.sync()
        self._evaluations.sync()
        return self._measurements.rows, self._evaluations.rows

    def append_scalar_metrics(self, metrics: Mapping[str, Any], global_step: int) -> None:
        row = {str(name): _scalar(value) for name, value in metrics.items() if value is not None}
        self.latest_loss = row.get("loss", self.latest_loss)
        self._measurements.append(row | {"global_step": int(global_step)})
        for log in filter(None, [self._events, self.wandb]):
            log.append(row, int(global_step))

    def append_evaluation(self, row: dict[str, float], global_step: int) -> None:
        self._evaluations.append(row)
        self.append_scalar_metrics(row, global_step)

    def close(self) -> None:
        for log in filter(None, [self._events, self.wandb]):
            log.close()


def _scalar(value: Any) -> float | str:
    """Takes numbers, text and tensors of one element. Anything else is logged as its text."""
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    return value if isinstance(value, int | float) else str(value)
