"""Folders and files as people really have them."""

import gzip
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.errors import InputError
from algoperf.scoring.curves import read_curve
from algoperf.scoring.trials import read_logs
from tests.scoring.logs import official, ours

HEADER = "global_step,score,validation/bleu"
CLEAN = f"{HEADER}\n1,10.5,1.25\n2000,1200.5,31.5\n3000,1800.25,32\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def file(root):
    return official(root, "a", 1) / "eval_measurements.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + SEMICOLONS + ";;\n\n",
        "My run,,\n\n" + CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", ").rstrip(),
        f'{HEADER}\n"3000","1.80025E+03","32"\n2000.0,1200.5,31.5\n1,10.5,#N/A\n',
    ],
)
def test_a_file_saved_again_gives_the_same_time(file, score, text):
    file.write_bytes(text.encode())
    assert score().times == {("a", "wmt"): 1200.5}


def test_a_compressed_file_is_read(file, score):
    file.with_suffix(".csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    file.unlink()
    assert score().times == {("a", "wmt"): 1200.5}


@pytest.mark.parametrize(
    ("content", "word"),
    [
        ("", "empty"),
        (f"{HEADER}\n", "no evaluations"),
        (CLEAN.replace("bleu", "loss"), "validation/bleu"),
        (CLEAN.replace("1200.5", "-1200.5"), "line 3"),
        (CLEAN.replace("1200.5", ""), "line 3"),
        (CLEAN.replace("1200.5", '"1,200"'), "1,200"),
        (SEMICOLONS.replace(".", ",").replace("1200", "1.200"), "line 2"),
        (SEMICOLONS.replace(".", ",").replace("2000", "2,000"), "2,000"),
        (CLEAN.replace("31.5", "31,5"), "4 cells"),
        (CLEAN.replace("31.5", "31.5%"), "31.5%"),
        (CLEAN[:-8], "line 4"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_damaged_file_is_named(file, score, content, word):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    score().assert_refused(file, word)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\0.-e1x ', max_size=3))
def test_any_edit_gives_a_curve_or_a_message(tmp_path_factory, start, length, text):
    path = tmp_path_factory.getbasetemp() / "edited.csv"
    path.write_bytes((CLEAN[:start] + text + CLEAN[start + length :]).encode())
    try:
        curve = read_curve(path, "bleu")
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert len(curve.values) and all(0 <= seconds < math.inf for seconds in curve.seconds)


def test_rounding_that_moves_a_hit_is_noticed(root, score):
    file = ours(root, "a", 100) / "eval_measurements.csv"
    file.write_text(file.read_text().replace("30.8491", "30.8"))
    score().assert_refused(file, "rounded")


@pytest.mark.parametrize(
    ("name", "content"),
    [("result.json", "{"), ("hparams.json", "[]"), ("meta_data_0.json", '{"cpu_count": "two"}')],
)
def test_damaged_json_is_named(root, score, name, content):
    (file := ours(root, "a", 100) / name).write_text(content)
    score().assert_refused(file)


def test_logs_of_a_newer_format_are_refused(root, score):
    ours(root, "a", 100, format_version=99)
    score().assert_refused("Upgrade")


def test_a_trial_that_still_runs_is_listed(root, score):
    settings = json.dumps({"target": 30.8491, "batch_size": 8})
    meta = {"scale": "mini", "flavor": "v1.0", "workload.target_metric_name": "bleu"}
    ours(root, "a", 100)
    (ours(root, "a", None, trial=2, meta=meta | {"settings": settings}) / "result.json").unlink()
    assert any("did not run to the end" in gap and "trial_2" in gap for gap in score().gaps)


def test_strays_are_skipped_with_a_note(root, score):
    trial = official(root, "a", 100)
    official(root, "a", 1, trial="1_old")
    for folder in trial.parents[:4]:
        (folder / ".DS_Store").touch()
    (root / "README.md").touch()
    official(root / "a/backup", "a", 1)
    outcome = score()
    assert outcome.times == {("a", "wmt"): 100}
    skipped = [gap.split("/")[-1] for gap in outcome.gaps if "skipped" in gap]
    assert sorted(skipped) == ["README.md", "backup", "trial_1_old"]
    assert "trial_1_old" in outcome.out


def test_two_frameworks_are_two_submissions(root, score):
    official(root, "a", 100)
    official(root, "a", 50, framework="pytorch")
    assert score().times == {("a (jax)", "wmt"): 100, ("a (pytorch)", "wmt"): 50}


def test_a_sibling_with_a_timestamp_joins_its_submission(root, score):
    official(root, "a", 100)
    official(root, "a-2025-01-02-03-04-05", 300, study=1)
    official(root, "ab", 50)
    assert score().times == {("a", "wmt"): 200, ("ab", "wmt"): 50}


def test_any_level_of_the_layout_can_be_named(root):
    trial = official(root, "a", 100)
    (place,) = {read_logs([folder]).trials[0].place for folder in [trial, *trial.parents[:4]]}
    assert place == ("a", "study_0", "wmt", "jax", trial)
    assert len(read_logs([root, trial]).trials) == 1


def test_submissions_of_one_name_stay_apart(root):
    official(root / "old", "a", 100)
    official(root / "new", "a", 100)
    logs = read_logs([root / "old", root / "new"])
    assert [trial.place.submission for trial in logs.trials] == ["old/a", "new/a"]


def test_a_folder_without_trials_is_refused(root, score):
    score().assert_refused(root, "not a folder")
    root.mkdir()
    score().assert_refused(root, "no trials")
    official(root, "a", 100)
    score("--include_submissions=b").assert_refused("'b'")
