import functools
import os
import sys
import types

import hypothesis
import pytest

from algoperf.cli.main import main
from algoperf.run import ending, trial
from algoperf.workload.workload import Workload
from tests import support

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")
# On a GPU, both frameworks and their subprocesses must be able to share it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:  # PyTorch's threads crawl when they share cores.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Workers share it, so that each data set is generated once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["ALGOPERF_CACHE_DIR"] = str((own.parent if IS_WORKER else own) / "cache")


@pytest.fixture(params=support.FRAMEWORKS)
def framework(request):
    from algoperf.backend import load_backend

    load_backend(request.param).configure(tf32=False, cold=False)
    return request.param


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    source = support.write_corpus(folder / "raw")
    flags = ["--source", source, "--data_dir", folder / "wmt", "--scale", "mini"]
    assert main(["prepare", "wmt", *map(str, flags), "--config.model.vocab_size=128"]) == 0
    return folder / "wmt"


@pytest.fixture
def cli(capfd, tmp_path):
    """Runs `algoperf ...` in this process."""

    def call(*arguments, folder=tmp_path):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        return support.Outcome(code, *capfd.readouterr(), folder)

    return call


@pytest.fixture
def run_flags(tmp_path, data_dir):
    """The flags of a tiny run. Later ones win."""

    def flags(submission, *more, name="e", framework="pytorch"):
        where = ["--experiment_dir", tmp_path / "runs", "-e", name, "--data_dir", data_dir]
        what = ["-w", "wmt", "-s", submission, "-f", framework, "--rng_seed=1", "--notorch_compile"]
        return [str(flag) for flag in ("run", *what, *where, *support.TINY_FLAGS, *more)]

    return flags


@pytest.fixture
def run(cli, run_flags, tmp_path):
    def call(submission, *more, name="e", **options):
        return cli(
            *run_flags(submission, *more, name=name, **options), folder=tmp_path / "runs" / name
        )

    return call


@pytest.fixture
def submit(tmp_path):
    """Writes a submission, with an empty search space beside it."""

    def write(source="", name="mine.py"):
        path = support.write_submission(tmp_path / "submission" / name, source)
        (path.parent / "tuning_search_space.json").write_text("{}")
        return path

    return write


@pytest.fixture
def stage(monkeypatch):
    """Scripts a trial in this process: its time, and what evaluations find.

    Submissions reach it with `import stage`, to pass time and to report what they saw.
    """
    stage = types.SimpleNamespace(now=0.0, seen=[], eval_seconds=0, bleu=lambda step: (0.0, 0.0))
    running = []

    def eval_model(workload, *arguments):
        stage.now += stage.eval_seconds
        validation, test = stage.bleu(running[-1].tally.global_step)
        return {"validation/bleu": validation, "test/bleu": test}

    def train(self, train=trial.Trial.train):
        running.append(self)
        return train(self)

    monkeypatch.setitem(sys.modules, "stage", stage)
    monkeypatch.setattr(trial.Trial, "train", train)
    monkeypatch.setattr(ending, "run", functools.partial(ending.run, now=lambda: stage.now))
    monkeypatch.setattr(Workload, "eval_model", eval_model)
    return stage
