"""Writes made-up logs, in the official runner's form or in ours."""

import csv
import json
import tarfile
import zlib

from algoperf.workload.official_targets import HIGHER_IS_BETTER, OFFICIAL_TARGETS
from tests.support import shared

BATCH_SIZE = 32
MINI_BUDGET = 1000


def values_for(workload):
    """Returns the metric's column, a value that misses the target and one that meets it."""
    _, metric, target, _ = OFFICIAL_TARGETS[workload]
    return f"validation/{metric}", target * (0.9 if HIGHER_IS_BETTER[metric] else 1.1), target


def write_csv(folder, header, rows):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "eval_measurements.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return folder


def official(root, submission, time, workload="wmt", study=0, trial=1, evals=2, **files):
    """A trial of two steps a second that meets its target at `time`, or never if that is None."""
    column, short, enough = values_for(workload)
    rows = [[(time or 500) * i / evals, 0, short] for i in range(1, evals + 1)]
    rows[-1][2] = enough if time else short
    for row in rows:
        row[1] = round(2 * row[0])
    name = f"{workload}_{files.pop('framework', 'jax')}"
    folder = root / submission / f"study_{study}" / name / f"trial_{trial}"
    write_csv(folder, ["score", "global_step", column], rows)
    for stem, content in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(content))
    return folder


def ours(root, submission, steps, workload="wmt", study=0, trial=1, meta=(), point=(), **result):
    """A mini trial that meets its target at `steps`. `result` changes fields of result.json."""
    _, metric, target, _ = OFFICIAL_TARGETS[workload]
    result = {
        "status": "reached" if steps else "missed",
        "stopped_by": "target" if steps else "budget",
        "scale": "mini",
        "flavor": "v1.0",
        "tuning_ruleset": "external",
        "data_origin": "generated",
        "data_fingerprint": "f00d",
        "overrides": {},
        "batch_size": BATCH_SIZE,
        "metric": metric,
        "target": target,
        "steps_to_target": steps,
        "format_version": 1,
    } | result
    meta = {
        "settings": json.dumps({"budget": MINI_BUDGET, "step_hint": MINI_BUDGET}),
        "trial_seed": zlib.crc32(f"{submission} {study} {trial}".encode()),
        "cpu_model_name": "Z80",
        "cpu_count": 2,
        "algorithm": "nadamw",
        "code_modified": False,
        "algoperf_version": "0.1.0",
        "git_commit_hash": "abc123",
        "format_version": 1,
    } | dict(meta)
    return official(
        root, submission, steps and steps / 2, workload, study, trial,
        result=result, meta_data_0=meta, hparams={"learning_rate": 0.01} | dict(point),
    )  # fmt: skip


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def leaderboard(name, folder):
    """Unpacks real logs. Returns their folder, and what the official scorer made of them."""
    expected = json.loads(shared("data/leaderboard/expected.json").read_text())[name]
    with tarfile.open(shared(f"data/leaderboard/{expected['archive']}")) as archive:
        archive.extractall(folder, filter="data")
    return folder / expected["root"], expected["submissions"]
