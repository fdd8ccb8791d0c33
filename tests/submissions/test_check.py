"""`algoperf check` names each fault. The tutorial's test has it pass a sound submission."""

import json

import pytest

from algoperf.tuning import check, rehearsal
from algoperf.tuning.hyperparameter_use import required_hyperparameters

MOVES = """
import torch
steps = 0

def update_params(current_param_container, global_step, **others):
    global steps
    steps += 1
    for tensor in current_param_container.parameters():
        tensor.data += {change}
    return None, current_param_container, None
"""


@pytest.fixture
def unfit(cli, submit, monkeypatch):
    """Returns the report on a submission that must fail."""
    monkeypatch.setattr(check, "in_fresh_process", lambda function, *args: function(*args))

    def report(source, *flags, space=None):
        path = submit(source)
        path.with_name("tuning_search_space.json").write_text(space or "{}")
        outcome = cli("check", path, "-f", "pytorch", *flags)
        assert outcome.code == 1 and "Not fit" in outcome.out, outcome.out + outcome.err
        return outcome.out

    return report


@pytest.fixture
def in_process(monkeypatch, capfd):
    """Spares the fresh processes, for faults that show without them."""
    import subprocess

    from algoperf.cli.main import main

    def run(command, **options):
        before = capfd.readouterr().out
        code, err = main(command[3:]), capfd.readouterr().err
        print(before, end="")
        return subprocess.CompletedProcess(command, code, "", err)

    monkeypatch.setattr(rehearsal, "subprocess", type("Shim", (), {"run": run, "DEVNULL": None}))


def test_state_in_a_global_variable_is_found(unfit):
    report = unfit(MOVES.format(change="1e-3 * steps"))
    assert "ok    mnist: 8 steps" in report and "global variables" in report


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("0", "are those of step 4"),
        ("float('nan')", "not finite"),
        ("1 / (3 - global_step)", 'mine.py", line 21'),
    ],
)
def test_faults_in_the_steps_are_named(unfit, in_process, change, words):
    assert words in unfit(MOVES.format(change=change))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def update_params(params): pass", "update_params cannot be called as"),
        ("del data_selection", "has no function data_selection"),
        ("def get_batch_size(name): return 0 if name == 'wmt' else 8", "('wmt') gave 0"),
        ("def get_batch_size(name): raise ValueError('no')", "none for wmt (ValueError: no)"),
        ("import a_missing_package", "No module named 'a_missing_package'"),
    ],
)
def test_faults_in_the_functions_are_named_before_any_run(unfit, source, words):
    report = unfit(source)
    assert words in report and "skip  a short run" in report


def test_a_workload_without_a_batch_size_is_a_warning_unless_it_is_asked_for(unfit, in_process):
    source = "def get_batch_size(name): return {'mnist': 16, 'wmt': 12}[name]"
    report = unfit(source)
    assert "warn  batch size: none for ogbg" in report and "12 for wmt cannot be split" in report
    assert "FAIL  batch size: none for ogbg" in unfit(source, "-w", "wmt,ogbg")


def test_a_hyperparameter_that_is_read_late_must_be_provided(unfit):
    source = """
        def update_params(hyperparameters, global_step, **others):
            if global_step > 1000:
                return hyperparameters.late_decay * hyperparameters.rate
    """
    report = unfit(source, space=json.dumps([{"rate": 1}]))
    assert "lacks: late_decay (line 16)\n" in report and "needs 5 points, not 1" in report
    assert "self-tuning does not provide" in unfit(source, "--tuning_ruleset=self")
    assert "FAIL  search space" in unfit(source, space='{"rate": 1}')


def test_reads_are_followed_into_helpers_but_not_past_guards_or_own_constants(submit):
    path = submit("""
        def schedule(steps, point):
            return point.warmup, schedule(steps, point=point)
        def unrelated(hyperparameters):
            return hyperparameters.other
        def init_optimizer_state(workload, params, state, h, rng):
            clip = h.grad_clip if hasattr(h, "grad_clip") else None
            return schedule(workload.step_hint, h), h.rate, h._asdict(), unrelated(CONSTANTS)
        def update_params(hyperparameters, **others):
            hyperparameters = CONSTANTS
            return hyperparameters.constant
    """)
    assert set(required_hyperparameters(path)) == {"rate", "warmup"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "name the submission"), (["nowhere.py"], "does not exist"), (["lion", "-w=wtm"], "wmt")],
)
def test_bad_arguments_are_refused(cli, arguments, words):
    cli("check", *arguments).assert_refused(words)
