"""Saving, resuming, and the folders that are there already."""

import collections
import dataclasses
import enum
import random
import threading

import numpy as np
import pytest

from algoperf.backend import load_backend
from algoperf.errors import InputError
from algoperf.run import checkpoint
from tests.support import to_numpy

SHORT = ["--config.step_hint=12", "--config.eval_period=4"]
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Holder:
    value: object


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    value: object


Mode = enum.Enum("Mode", "EARLY LATE")


@pytest.mark.parametrize("algorithm", ["nadamw", "shampoo"])
def test_a_resumed_run_equals_an_unbroken_one(run, stage, framework, algorithm):
    if not load_backend(framework).on_cpu():
        pytest.skip("only the CPU repeats a run bit for bit")
    unbroken = run(algorithm, *SHORT, name="unbroken", framework=framework)
    run(algorithm, *SHORT, "-m", 6, framework=framework)
    resumed = run(algorithm, *SHORT, "--resume_last_run", framework=framework)
    assert resumed.weights() == unbroken.weights()
    assert resumed.column("global_step") == [1, 4, 6, 8, 12]
    assert resumed.column("preemption_count") == [0, 0, 0, 1, 1]


def test_a_limit_below_the_resumed_step_takes_no_step(run, submit, stage):
    path = submit()
    run(path, *SHORT, "-m", 6)
    (run(path, *SHORT, "-m", 6, "--resume_last_run").trial() / "result.json").unlink()
    outcome = run(path, *SHORT, "-m", 2, "--resume_last_run")
    assert (outcome.result["global_step"], outcome.column("global_step")) == (6, [1, 4, 6])


def test_a_torn_checkpoint_falls_back_and_the_logs_with_it(run, submit, stage):
    torn = run(submit(), *SHORT, "-m", 8).trial() / "checkpoint_8"
    torn.write_bytes(torn.read_bytes()[:-100])
    outcome = run(submit(), *SHORT, "--resume_last_run")
    assert "checkpoint_8 is damaged" in outcome.err
    assert outcome.column("global_step") == [1, 4, 8, 12]
    assert outcome.column("preemption_count") == [0, 0, 1, 1]


def test_a_finished_trial_is_left_alone(run, submit, stage):
    folder = run(submit(), *SHORT).trial()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(submit(), *SHORT, "--resume_last_run").code == 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_resuming_as_something_else_is_refused(run, submit, stage):
    run(submit(), *SHORT, "-m", 2)
    run(submit(), *SHORT, "--resume_last_run", "--rng_seed=2").assert_refused("rng_seed")
    run(submit("x = 1"), *SHORT, "--resume_last_run").assert_refused("submission")


@pytest.mark.parametrize(
    ("flag", "kept"),
    [("--nosave_checkpoints", []), ("--save_intermediate_checkpoints=false", [12, 8])],
)
def test_checkpoint_flags(run, submit, stage, flag, kept):
    found = run(submit(), *SHORT, flag).trial().glob("checkpoint*")
    assert sorted(path.name for path in found) == [f"checkpoint_{step}" for step in kept]


def test_any_nested_state_comes_back(tmp_path, framework):
    backend = load_backend(framework)

    def tensor(value):
        array = backend.to_device({"x": np.full(8, value, np.float32)})["x"]
        return array.bfloat16() if framework == "pytorch" else array.astype("bfloat16")

    zeros, three = tensor(0), tensor(3)
    fresh = {"pair": Pair(zeros, zeros), "call": len, "grows": [], 4: Holder(None), "late": None}
    grown = [np.float32(1.5), collections.deque([np.arange(2)]), three]
    state = fresh | {
        "pair": Pair(tensor(1), tensor(2)),
        "grows": grown,
        4: Holder(7),
        "late": three,
    }
    checkpoint.save(tmp_path, 1, state, backend, keep_older=True)
    found = checkpoint.restore(tmp_path, fresh, backend)

    assert (found["call"], found[4], found["grows"][0]) == (len, Holder(7), 1.5)
    assert found["grows"][1][0].tolist() == [0, 1]
    assert found["late"] is found["grows"][2] and found["late"].dtype == three.dtype
    tensors = found["pair"].first, found["pair"].second, found["late"]
    assert [to_numpy(each[0] == i + 1) for i, each in enumerate(tensors)] == [True] * 3


def test_generators_slots_and_enums_come_back(tmp_path):
    import torch

    def state(seed):
        generators = [np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)]
        others = {"torch": torch.Generator().manual_seed(seed), "lock": threading.Lock()}
        kinds = {"slots": Slotted(seed), "mode": list(Mode)[seed], "bytes": bytes([seed])}
        return {"host": generators, "dtypes": [np.dtype("f4"), torch.float32]} | others | kinds

    def draw(state):
        numbers = [each.random() for each in state["host"]]
        return numbers, torch.rand((), generator=state["torch"]).item()

    backend, saved = load_backend("pytorch"), state(1)
    draw(saved)
    checkpoint.save(tmp_path, 1, saved, backend, keep_older=True)
    found = checkpoint.restore(tmp_path, state(0), backend)
    assert draw(found) == draw(saved)
    assert (found["slots"], found["mode"], found["bytes"]) == (Slotted(1), Mode.LATE, b"\1")
    assert Mode.EARLY.name == "EARLY"


def test_an_optimizers_state_keeps_its_type(tmp_path):
    import torch

    backend = load_backend("pytorch")
    saved, fresh = (torch.optim.SGD([torch.nn.Parameter(torch.ones(2))]) for _ in range(2))
    saved.state[saved.param_groups[0]["params"][0]]["v"] = torch.ones(2, dtype=torch.bfloat16)
    checkpoint.save(tmp_path, 1, saved, backend, keep_older=True)
    (state,) = checkpoint.restore(tmp_path, fresh, backend).state.values()
    assert state["v"].dtype == torch.bfloat16


def test_state_that_cannot_be_saved_is_refused_at_the_first_step(run, submit, stage):
    path = submit("def init_optimizer_state(*arguments): return {'rates': (x for x in [1])}")
    run(path, *SHORT).assert_refused("generator", "--nosave_checkpoints")
    assert run(path, *SHORT, "--nosave_checkpoints", "--overwrite").code == 0


def test_state_that_a_fresh_trial_cannot_take_is_named(tmp_path):
    backend = load_backend("pytorch")
    checkpoint.save(tmp_path, 1, {"late": Holder(1)}, backend, keep_older=True)
    with pytest.raises(InputError, match=r"state\['late'\]"):
        checkpoint.restore(tmp_path, {"late": None}, backend)


def test_an_existing_trial_is_never_replaced_unasked(run, submit, stage):
    run(submit(), "-m", 2)
    again = run(submit(), "-m", 3)
    again.assert_refused("trial_1 exists", "--overwrite", "--resume_last_run")
    assert again.result["global_step"] == 2
    assert run(submit(), "-m", 3, "--overwrite").column("global_step") == [1, 3]


@pytest.mark.parametrize("name", ["../precious", "a/../../precious", "absolute", "link", ""])
def test_overwrite_cannot_reach_outside_the_experiment_folder(run, submit, tmp_path, name):
    precious = tmp_path / "precious" / "wmt_pytorch" / "trial_1"
    precious.mkdir(parents=True)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "link").symlink_to(tmp_path / "precious")
    name = str(tmp_path / "precious") if name == "absolute" else name
    run(submit(), "--overwrite", name=name).assert_refused()
    assert precious.exists()


@pytest.mark.parametrize(
    "mistake",
    [
        "--resume_last_run",
        "--submission_path=mistyped.py",
        "--tuning_search_space=mistyped.json",
        "--data_dir=mistyped",
        "--config.mistyped=1",
        "--config.model.vocab_size=64",
        "import_error",
    ],
)
def test_overwrite_deletes_nothing_until_all_input_is_good(run, submit, stage, mistake):
    run(submit(), "-m", 2)
    if mistake == "import_error":
        mistake = f"--submission_path={submit('import mistyped', 'broken.py')}"
    outcome = run(submit(), "--overwrite", mistake)
    outcome.assert_refused()
    assert outcome.result["global_step"] == 2
