"""The runner's flags for the shared step and for looking inside an optimizer."""

import pytest

SGD = {
    "jax": "import optax\ndef make(workload, params, h):\n"
    "    return step.init(workload, params, optax.sgd(0.5), h)",
    "pytorch": "import torch\ndef make(workload, model, h):\n"
    "    return step.init(torch.optim.SGD(model.parameters(), 0.5), None, h)",
}


@pytest.fixture
def mnist(cli, submit, framework, tmp_path):
    backend = "jax_backend" if framework == "jax" else "torch_backend"
    path = submit(
        f"from algoperf import baseline\nfrom algoperf.{backend} import step\n{SGD[framework]}\n"
        "init_optimizer_state = baseline.StepOptions.initializer(make)\n"
        "data_selection, update_params = baseline.data_selection, step.update_params\n"
    )

    def run(name, *flags):
        where = ["--experiment_dir", tmp_path, "-e", name, "--rng_seed=1", "--skip_evals"]
        return cli(
            "run", "-w", "mnist", "-s", path, "-m", 4, *where, *flags, folder=tmp_path / name
        )

    return run


def test_norms_are_logged_for_each_tensor_and_change_nothing(mnist):
    plain, logged = mnist("plain"), mnist("logged", "--log_norms_every=2")
    assert logged.weights() == plain.weights()
    rows = [row for row in logged.rows("measurements.csv") if not row["loss"] and not row["score"]]
    assert [row["global_step"] for row in rows] == ["1", "3"]
    names = [name.removeprefix("param_norm/") for name in rows[0] if "param_norm/" in name]
    assert len(names) == 4
    for name in names:
        grad, update = (float(rows[1][f"{kind}_norm/{name}"]) for kind in ("grad", "update"))
        assert update == pytest.approx(0.5 * grad, rel=1e-3)


def test_micro_batches_must_divide_the_batch(mnist):
    mnist("e", "--micro_batches=7").assert_refused("micro_batches is 7", "256 rows")


def test_norms_are_measured_off_the_clock(run, submit, stage, monkeypatch):
    from algoperf.torch_backend.norms import Norms

    def slow(*arguments):
        stage.now += 100
        return {}, {}

    monkeypatch.setattr(Norms, "before", lambda *arguments: slow()[0])
    monkeypatch.setattr(Norms, "after", slow)
    outcome = run(submit(), "-m", 3, "--log_norms_every=1")
    assert (stage.now, outcome.result["submission_seconds"]) == (600, 0)
