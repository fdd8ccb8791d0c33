"""Trials on several processes of one machine."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from algoperf.tuning import experiment
from tests.cluster.fates import Fated
from tests.support import Outcome, repeatable, write_submission

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # Planning needs no process of its own when there is no GPU to hold on to.
    monkeypatch.setattr(experiment, "in_fresh_process", lambda function, *args: function(*args))


@slow
@pytest.mark.parametrize(("framework", "count"), [("pytorch", 2), ("pytorch", 4), ("jax", 2)])
def test_ranks_train_as_one_and_resume_after_one_is_killed(cli, tmp_path, framework, count):
    fated, ranks = Fated(tmp_path, framework), f"--processes={count}"
    assert cli(*fated.flags("unbroken", ranks)).code == cli(*fated.flags("alone")).code == 0
    unbroken, alone = fated.outcome("unbroken"), fated.outcome("alone")
    # Gradients are clipped, which comes out the same only if that follows their reduction.
    assert unbroken.column("train/loss") == pytest.approx(alone.column("train/loss"), rel=1e-3)

    fated.doom(1, 25, "die")
    killed = cli(*fated.flags("broken", ranks))
    assert killed.code == 1 and "rank 1 was killed by SIGKILL" in killed.out
    assert fated.outcome("broken").result["status"] == "failed"
    step = 20
    if framework == "pytorch":  # Each rank has its own blocks of Shampoo's state.
        cli(*fated.flags("broken")).assert_refused(f"Resume with {count} processes")
        (fated.outcome("broken").trial() / "rank1_checkpoint_20").write_bytes(b"torn")
        step = 10
    assert f"resumed at step {step}" in cli(*fated.flags("broken", ranks)).out
    assert repeatable(fated.outcome("broken")) == repeatable(unbroken)


@slow
@pytest.mark.parametrize(
    ("fate", "rank", "words"),
    [
        ("hang", 1, "rank 1 hung"),
        ("hang", 0, "rank 0 hung"),
        ("freeze", 1, "rank 1 stopped answering"),
        ("raise", 1, "rank 1: ZeroDivisionError"),
        ("signal", 1, "interrupted"),
    ],
)
def test_a_rank_in_trouble_ends_the_job_and_is_named(cli, tmp_path, framework, fate, rank, words):
    fated = Fated(tmp_path, framework)
    fated.doom(rank, 13, fate)
    outcome = cli(*fated.flags("e", "--processes=2", "--rank_timeout=20"))
    print(f"{framework}, {fate}: ended in {fated.seconds_since_doom():.1f} s")
    assert outcome.code == 1 and words in outcome.out, outcome.out + outcome.err


@slow
def test_state_that_all_ranks_share_resumes_on_another_number(cli, tmp_path, framework):
    flags = (
        f"run -w mnist -s nadamw -f {framework} --rng_seed=1 --experiment_dir={tmp_path}".split()
    )
    cli(*flags, "-e", "two", "-m", 10, "--processes=2")
    shutil.copytree(tmp_path / "two", tmp_path / "one")
    two, one = (
        cli(*flags, "-e", name, "-m", 20, "--resume_last_run", count, folder=tmp_path / name)
        for name, count in [("two", "--processes=2"), ("one", "--processes=1")]
    )
    assert "resumed at step 10" in one.out
    assert one.column("train/loss") == pytest.approx(two.column("train/loss"), rel=1e-4)


WITNESS = """
    import json, os, time
    from pathlib import Path

    import torch

    from algoperf import spec
    from algoperf.pytorch_utils import pytorch_setup

    USE_DDP, RANK, DEVICE, COUNT = pytorch_setup()
    NOTES = Path(__file__).with_name(f"notes_{RANK}").open("a", buffering=1)

    def data_selection(workload, input_queue, *others):
        return next(input_queue)

    def update_params(workload, current_param_container, batch, train_state, **others):
        model, mode = current_param_container, spec.ForwardPassMode.TRAIN
        note = {"state": dict(train_state), "evaluations": others["eval_results"]}
        if others["global_step"] == 0:
            torch.nn.init.ones_([*model.parameters()][-2][0])  # The head starts at zero.
            same = {"inputs": torch.ones_like(batch["inputs"])}
            logits, _ = workload.model_fn(model, same, None, mode, None, False, 0.5)
            note["own"] = {
                "targets": batch["targets"].tolist(),
                "with_dropout": logits.sum().item(),
                "has_logger": workload.metrics_logger is not None,
            }
            note |= {"drawn": torch.rand(()).item(), "kind": type(model).__name__, "count": COUNT}
        workload.model_fn(model, batch, None, mode, None, False)
        assert all(layer.training for layer in model.modules())  # Also after an evaluation.
        print(json.dumps(note), file=NOTES)
        time.sleep(0.02 * RANK)  # The ranks' own clocks are far apart.
        return None, model, None
"""


def test_ranks_of_different_nodes_share_batches_and_decide_together(cli, tmp_path):
    """Both have the local rank 0. The budget is in seconds."""
    path = write_submission(tmp_path / "witness" / "mine.py", WITNESS)
    sizes = "batch_size=8 budget=1.5 eval_period=0.3 eval_examples=4"
    model = "width=16 heads=2 layers=1 mlp_width=16"
    flags = [
        *f"run -w imagenet_vit --scale=full --tuning_ruleset=self -s {path} --rng_seed=1".split(),
        *(f"--config.{each}" for each in sizes.split()),
        *(f"--config.model.{each}" for each in model.split()),
        *(f"--experiment_dir={tmp_path}", "--notorch_compile"),
    ]
    cli(*flags, "-e", "alone", "-m", 1, "--skip_evals")
    alone = json.loads((path.parent / "notes_0").read_text())
    (path.parent / "notes_0").unlink()

    job = {
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": "127.0.0.1",
    }
    command = [sys.executable, "-m", "algoperf", *flags, "-e", "e"]
    ranks = [subprocess.Popen(command, env=os.environ | job | {"RANK": rank}) for rank in "01"]
    assert [rank.wait(300) for rank in ranks] == [0, 0]

    notes = [(path.parent / f"notes_{rank}").read_text().splitlines() for rank in (0, 1)]
    first, second = ([*map(json.loads, lines)] for lines in notes)
    mine, yours = first[0].pop("own"), second[0].pop("own")
    assert first == second  # Every step, time, evaluation and random number.
    assert (first[0]["kind"], first[0]["count"]) == ("DistributedDataParallel", 2)
    assert mine["targets"] + yours["targets"] == alone["own"]["targets"]  # Mixup's partners too.
    assert mine["with_dropout"] != yours["with_dropout"]
    assert (mine["has_logger"], yours["has_logger"]) == (True, False)

    outcome = Outcome(0, "", "", tmp_path / "e")
    steps = outcome.column("global_step")
    assert steps == sorted(set(steps)) and outcome.result["stopped_by"] == "budget"
    assert outcome.result["submission_seconds"] >= 0.02 * len(first)  # The slower rank's.
    assert outcome.json("meta_data_0.json")["node_count"] == 2
    assert not (outcome.trial() / "meta_data_1.json").exists()
