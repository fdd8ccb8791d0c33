"""One process, two processes and eight devices compute the same."""

import pytest

from algoperf.workload.flavors import V1_0
from tests.support import Outcome, python

STEPS = 11  # The loss is logged at steps 0 and 10.
LAYOUTS = {"jax": [(2, 1), (1, 8)], "pytorch": [(2, 1)]}  # Processes, and devices of each.
# NAdamW. The first run leaves its last weights, and the others evaluate those in the end.
SUBMISSION = """
from pathlib import Path

from algoperf.run import checkpoint
from reference_algorithms.paper_baselines.nadamw.{framework}.submission import *


def prepare_for_eval(workload, current_param_container, model_state, global_step, **others):
    folder, backend, params = Path(__file__).parent, workload.backend, current_param_container
    if global_step > 1:
        state = [backend.agreed(params), model_state]
        if checkpoint.steps(folder):
            params, model_state = checkpoint.restore(folder, state, backend)
        else:
            checkpoint.save(folder, 0, state, backend, True)
    return others["optimizer_state"], params, model_state
"""


def compare_layouts(folder, workload, framework, layouts, first_steps=STEPS):
    (folder / "swap.py").write_text(SUBMISSION.format(framework=framework))
    # At the higher rate the language model is unstable, and magnifies rounding tenfold a step.
    rate = 3e-4 if workload == "finewebedu_lm" else 3e-3
    (folder / "point.json").write_text(f'[{{"dropout_rate": 0.0, "learning_rate": {rate}}}]')

    def run(processes, devices, steps=STEPS):
        name = f"{processes}x{devices}"
        flags = f"-w {workload} -f {framework} -e {name} -m {steps} --processes={processes}"
        # The last batch of an evaluation is partly filled, and on some devices empty.
        sizes = "step_hint=200 eval_period=200 eval_examples=37 eval_batch_size=16 target=none"
        sizes += " model.use_specaug=false" * workload.startswith("librispeech")  # It is random.
        done = python(
            *("-m", "algoperf", "run", *flags.split(), "--rng_seed=1", "--experiment_dir", folder),
            *("-s", folder / "swap.py", "-t", folder / "point.json"),
            *(f"--config.{each}" for each in sizes.split()),
            env={"JAX_NUM_CPU_DEVICES": str(devices), "CUDA_VISIBLE_DEVICES": ""},
            timeout=1800,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        outcome = Outcome(0, "", "", folder / name)
        assert outcome.json("meta_data_0.json")["device_count"] == processes * devices
        logged = [row for row in outcome.rows("measurements.csv") if row["loss"]][:2]
        metrics = {name: float(x) for name, x in outcome.rows()[-1].items() if "/" in name}
        return [float(row[name]) for row in logged for name in ("loss", "grad_norm")], metrics

    losses, metrics = run(1, 1, first_steps)
    assert len(losses) == 4 and metrics.get("validation/bleu", 1) > 0
    for layout in layouts:
        other_losses, other_metrics = run(*layout)
        print(workload, framework, layout, losses, other_losses)
        assert other_metrics == pytest.approx(metrics, rel=1e-5)
        # Only PyTorch's ResNet takes its statistics from each rank's own rows.
        if (workload, framework) == ("imagenet_resnet", "pytorch"):
            assert other_losses != pytest.approx(losses, rel=1e-6)
        else:
            assert other_losses[:2] == pytest.approx(losses[:2], rel=1e-4)
            assert other_losses[2] == pytest.approx(losses[2], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("workload", V1_0.budgets)
def test_every_workload_gives_the_same_losses_and_metrics(tmp_path, workload, framework):
    first_steps = 200 if workload == "wmt" else STEPS  # Until its translations earn any BLEU.
    compare_layouts(tmp_path, workload, framework, LAYOUTS[framework], first_steps)


@pytest.mark.slow
def test_two_jax_processes_with_several_devices_each(tmp_path):
    compare_layouts(tmp_path, "ogbg", "jax", [(2, 2)])
