"""The files in a trial's folder, and what the terminal shows."""

import csv
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from algoperf.run.records import CsvLog, Records

OFFICIAL_COLUMNS = """accumulated_eval_time accumulated_logging_time accumulated_submission_time
    global_step preemption_count score test/accuracy test/bleu test/loss test/num_examples
    total_duration train/accuracy train/bleu train/loss validation/accuracy validation/bleu
    validation/loss validation/num_examples"""


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_trial_leaves_the_official_files(run, framework):
    outcome = run("nadamw", "-m", 3, framework=framework)
    assert outcome.trial() == outcome.folder / f"wmt_{framework}" / "trial_1"
    names = {path.name.split(".tfevents")[0] for path in outcome.trial().iterdir()}
    assert names == {
        *("hparams.json", "flags_0.json", "meta_data_0.json", "result.json", "events.out"),
        *(
            "measurements.csv",
            "eval_measurements.csv",
            "checkpoint_1",
            "checkpoint_3",
            "submission.py",
            "submission.zip",
        ),
    }
    assert list(outcome.rows()[0]) == OFFICIAL_COLUMNS.split()
    first, *_, last = outcome.rows("measurements.csv")
    assert list(first)[:3] == ["global_step", "grad_norm", "loss"]
    assert {name for name in last if last[name]} == {"score", "global_step", "preemption_count"}
    assert outcome.json("flags_0.json")["max_global_steps"] == 3
    assert outcome.json("meta_data_0.json")["workload.target_metric_name"] == "bleu"
    assert outcome.result["overrides"]["model.width"] == "16"
    assert outcome.out.startswith("wmt at mini scale on the data in")
    assert "\x1b" not in outcome.out and "\r" not in outcome.out

    events = EventAccumulator(str(outcome.trial())).Reload().Scalars("validation/loss")
    assert [event.step for event in events] == [1, 3]
    assert [event.value for event in events] == pytest.approx(outcome.column("validation/loss"))


def test_logging_appends_and_leaves_earlier_rows_alone(tmp_path):
    log = CsvLog(tmp_path / "log.csv")
    log.append({"a": 1})
    with (tmp_path / "log.csv").open("r+b") as same_file:
        same_file.write(b"a\n7\n")
        same_file.flush()
        log.append({"a": 2})
        assert same_file.read() == b"2\n"
    assert read(tmp_path / "log.csv") == [{"a": "7"}, {"a": "2"}]


@given(
    st.lists(
        st.dictionaries(st.text('ab,"\né', min_size=1, max_size=2), st.integers(), min_size=1),
        min_size=1,
    )
)
def test_rows_with_any_columns_read_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    log = CsvLog(path)
    for row in rows:
        log.append(row)
    assert [{k: int(v) for k, v in row.items() if v} for row in read(path)] == rows
    assert list(read(path)[0])[: len(rows[0])] == sorted(rows[0])


def test_a_submissions_text_stays_text(tmp_path):
    records = Records(tmp_path, (0, 0), 0)
    records.append_scalar_metrics({"=A1": np.array([-1.5]), "note": "@SUM(A1)"}, 0)
    records.close()
    assert read(tmp_path / "measurements.csv") == [
        {"'=A1": "-1.5", "global_step": "0", "note": "'@SUM(A1)"}
    ]


def test_a_terminal_gets_a_bar_and_then_a_verdict(run_flags):
    screen, line = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "algoperf",
        *run_flags("nadamw", "--config.step_hint=6", "--config.target=99"),
    ]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=line, stderr=line, env=environment):
        os.close(line)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as file:
            while b"Logs:" not in shown:
                shown += file.read(4096)
    for part in ("━", "step 3", "loss ", "/99", "left", "not reached"):
        assert part in shown.decode(errors="replace")
