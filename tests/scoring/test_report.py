import base64
import html.parser
import shutil
import subprocess
import urllib.parse
from xml.etree import ElementTree

import pytest

from algoperf.cli.main import main
from tests.scoring.logs import leaderboard, ours, read_csv, write_csv

HOSTILE = '=<script>$\\input{x}_&%"'
SETTING = "@<b>$x^{"


class Page(html.parser.HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.tags, self.text, self.links, self.images = folder, set(), "", [], {}
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        if "href" in attributes:
            self.links.append(attributes["href"])
        if "src" in attributes:
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            self.images[attributes["alt"]] = " ".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data

    def table(self, name):
        return read_csv(self.folder / "tables" / f"{name}.csv")


def report(folder, *arguments):
    assert main(["report", *map(str, arguments), "--output_dir", str(folder / "report")]) == 0
    return Page(folder / "report")


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contest")
    studies = {"nadamw": [100, 110, 130], HOSTILE: [106, 116, 120], "slow": [200, None, None]}
    for name, steps in studies.items():
        for study, each in enumerate(steps):
            point = {SETTING: study, "kind": HOSTILE} if name == HOSTILE else {}
            times = {"submission_seconds": 10, "compile_seconds": 4, "eval_seconds": 2}
            ours(folder / "logs", name, each, study=study, point=point, **times)
    return report(folder, folder / "logs")


def test_the_page_says_who_cannot_be_told_apart(contest):
    assert f"cannot tell it apart from {HOSTILE}." in contest.text
    assert [row["Told apart"] for row in contest.table("pairs")] == ["no", "yes", "yes"]


def test_the_tables_have_the_figures(contest):
    assert [row["wmt"] for row in contest.table("times")] == ["3520.0", "3712.0", "inf"]
    (miss,) = contest.table("misses")
    assert (miss["Submission"], miss["Studies reached"]) == ("slow", "1")
    assert float(miss["Short by"]) == pytest.approx(0.1)
    spent = contest.table("wall_time")[0]
    assert (spent["Training"], spent["Compiling"], spent["Evaluating"]) == ("18.0", "12.0", "6.0")


def test_the_page_needs_nothing_else_and_its_links_lead_to_files(contest):
    assert not contest.tags & {"script", "link", "iframe", "object"}
    for unit in ("steps", "seconds"):
        assert "target 30.8491" in contest.images[f"Validation curves of wmt against {unit}"]
    files = [contest.folder / urllib.parse.unquote(x) for x in contest.links if x[0] != "#"]
    assert {file.suffix for file in files} == {".pdf", ".tex", ".csv", ""}
    assert all(file.exists() for file in files)


def test_names_stay_text(contest):
    assert "b" not in contest.tags and f"{SETTING}=2" in contest.text
    assert HOSTILE in contest.images["Scores with intervals"]
    assert SETTING in contest.images[f"Results against {SETTING}"]
    row = contest.table("runs")[3]
    assert row["Submission"] == row["kind"] == f"'{HOSTILE}" and f"'{SETTING}" in row
    latex = (contest.folder / "tables/leaderboard.tex").read_text()
    assert r"=\textless{}script\textgreater{}\$\textbackslash{}input\{x\}\_\&\%" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_takes_the_tables(contest):
    inputs = "".join(rf"\input{{{file.name}}}\par" for file in contest.folder.glob("*/*.tex"))
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + inputs
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", source + r"\end{document}"]
    finished = subprocess.run(
        command, cwd=contest.folder / "tables", capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout


def test_one_run_has_a_card_with_the_exact_measure(root, tmp_path):
    trial = ours(root, "mine", 100, "librispeech_conformer", target=0.5)
    header = ["score", "global_step", "validation/wer", "validation/exact_wer"]
    write_csv(trial, header, [[1, 1, 0.9, 0.95], [7, 100, 0.4, 0.4321]])
    page = report(tmp_path, trial)
    facts = [
        "ModelConformer, mini", "Datagenerated, like LibriSpeech (f00d)",
        "Published targetwer ≤ 0.085884", "This run's targetwer ≤ 0.5",
        "Resultreached at step 100, in 7 s", "Exact wer0.4321", "Nodes1 (2 x Z80)", "Batch size32",
        "Learning rate0.01", "Optimizernadamw, jax", "Logs",
    ]  # fmt: skip
    assert "".join(facts) in page.text
    assert page.table("exact_measures")[0]["Exact"] == "0.4321"


def test_runs_without_a_target_or_an_evaluation_still_get_a_page(root, tmp_path):
    ours(root, "a", None, target=None, status="completed", data_origin="custom")
    crashed = ours(root, "b", None, target=None, status="failed", data_origin="custom")
    (crashed / "eval_measurements.csv").unlink()
    page = report(tmp_path, root)
    assert "curves but no scores" in page.text and "Resultfailed" in page.text
    assert len(page.images) == 2


def test_seconds_of_different_machines_are_not_drawn_together(root, tmp_path):
    ours(root, "a", 100)
    ours(root, "b", 200, meta={"cpu_model_name": "6502"})
    page = report(tmp_path, root)
    assert [name for name in page.images if "curves" in name] == [
        "Validation curves of wmt, with the reference algorithms'",  # Against examples.
        "Validation curves of wmt against steps",
    ]
    assert "fewer than 3 studies that cannot be told from luck" in page.text


@pytest.mark.slow
def test_the_real_leaderboard(tmp_path):
    folder, expected = leaderboard("v0.5_external", tmp_path)
    page = report(tmp_path, folder, "--trial_selection=published")
    scores = {row["Submission"]: round(float(row["Score"]), 4) for row in page.table("leaderboard")}
    assert scores == {name: each["published_score"] for name, each in expected.items()}
    assert len(page.table("runs")) == 3700
