"""What is on the clock, and when evaluations and the budget's end come."""

import itertools
import re
import threading
import time

import pytest

from algoperf.data.stream import PREFETCH, Stream
from algoperf.run import checkpoint
from algoperf.run.clock import Clock
from tests.support import python

TIMED = ["--scale=full", "--config.budget=10.5", "--config.eval_period=3", "--config.target=50"]
ONE_CPU = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": ""}
ONE_SECOND_STEPS = """
    import stage

    def update_params(current_param_container, optimizer_state, **others):
        stage.now += 1
        return optimizer_state, current_param_container, None
"""


def test_queued_work_is_charged_to_whoever_queued_it():
    now, queued = [0.0], []

    def wait():
        while queued:
            now[0] += queued.pop()

    clock = Clock(wait, now=lambda: now[0])
    queued.append(100)
    clock.start()
    queued.append(3)
    with clock.paused():
        queued.append(100)
    queued.append(4)
    clock.stop()
    assert clock.seconds == 7


def test_only_compiling_on_the_clock_is_reported():
    compiled = [5.0]
    clock = Clock(lambda: None, lambda: compiled[0])
    clock.start()
    compiled[0] += 2
    with clock.paused():
        compiled[0] += 100
    clock.stop()
    assert clock.compiling == 2


@pytest.mark.parametrize("function", ["update_params", "prepare_for_eval"])
def test_asynchronous_jax_work_is_done_before_the_clock_stops(submit, function, tmp_path):
    path = submit(f"""
        import jax, jax.numpy as jnp

        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, y: jnp.tanh(y @ x), x))

        class Opaque:
            pass

        def {function}(workload, current_param_container, **others):
            state = Opaque()
            state.array = slow(jnp.ones((300, 300)))
            print("queued, ready:", state.array.is_ready())

            def all_finite(params):  # The first thing that is done off the clock.
                print("stopped, ready:", state.array.is_ready())
                return True

            workload.backend.all_finite = all_finite
            return state, current_param_container, None
    """)
    # If JAX is used before algoperf is, a CPU queues its work as a GPU does.
    program = "import jax; jax.devices(); from algoperf.cli.main import main; exit(main())"
    flags = "run", "-w", "mnist", "-f", "jax", "-s", path, "-m", 2, "--nosave_checkpoints"
    done = python("-c", program, *flags, cwd=tmp_path, env=ONE_CPU)
    assert done.returncode == 0, done.stderr
    assert "queued, ready: False" in done.stdout
    assert re.findall("stopped, ready: (.*)", done.stdout) == ["True", "True"]


def test_jax_on_a_cpu_holds_one_step_at_a_time():
    program = """
import algoperf.jax_backend.backend, jax, jax.numpy as jnp
slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, y: jnp.tanh(y @ x), x))
print(slow(jnp.ones((300, 300))).is_ready())
"""
    assert python("-c", program, env=ONE_CPU).stdout == "True\n"


def test_a_step_back_of_the_system_time_changes_nothing(run, submit, monkeypatch):
    backwards = itertools.count(2e9, -3600)
    monkeypatch.setattr(time, "time", lambda: next(backwards))
    scores = run(submit(), "-m", 3).column("score")
    assert 0 <= scores[0] <= scores[1] < 3600


def test_steps_between_evaluations_wait_for_no_device_and_draw_keys_in_blocks(
    run, submit, stage, framework, monkeypatch
):
    from algoperf.backend import load_backend

    backend, calls = load_backend(framework), []
    for name in ("wait", "key_block", "all_finite"):
        real = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda *a, real=real: (calls.append(1), real(*a))[1])
    run(submit(), "--config.step_hint=6400", "--config.eval_period=6400", framework=framework)
    assert 100 <= len(calls) < 130


def test_work_in_init_optimizer_state_is_free_but_reported(run, submit, stage):
    path = submit("""
        import stage

        def init_optimizer_state(*arguments):
            stage.now += 3
    """)
    result = run(path, "-m", 2).result
    assert (result["init_optimizer_seconds"], result["submission_seconds"]) == (3, 0)


def test_prefetching_is_bounded():
    made = []
    stream = Stream(lambda start: made.append(start), batch_size=8)
    next(stream)
    stream._pool.shutdown()
    assert made == [8 * i for i in range(1 + PREFETCH)]
    assert stream.position == 8


def test_a_thread_that_lives_through_an_evaluation_is_flagged(run, submit, stage):
    stage.release = threading.Event()
    path = submit("""
        import stage, threading

        def init_optimizer_state(*arguments):
            threading.Thread(target=stage.release.wait, name="helper").start()
    """)
    try:
        outcome = run(path, "-m", 2)
    finally:
        stage.release.set()
    assert "helper" in outcome.result["background_threads"]
    assert outcome.err.count("'helper'") == 1


@pytest.mark.parametrize("more", [[], ["--skip_evals"]])
def test_the_budget_is_checked_at_every_step(run, submit, stage, more):
    result = run(submit(ONE_SECOND_STEPS), *TIMED, "--config.eval_period=1000", *more).result
    assert (result["global_step"], result["stopped_by"]) == (11, "budget")


def test_nothing_is_evaluated_past_the_budget(run, submit, stage):
    path = submit(
        ONE_SECOND_STEPS
        + """
    def prepare_for_eval(current_param_container, global_step, **others):
        stage.now += 100 * (global_step > 1)
        return None, current_param_container, None
    """
    )
    stage.bleu = lambda step: (99.0 * (step > 1), 0.0)
    outcome = run(path, *TIMED)
    assert outcome.column("global_step") == [1]
    assert outcome.result["status"] == "missed"


def test_slow_evaluations_and_checkpoints_bring_no_extra_evaluations(
    run, submit, stage, monkeypatch
):
    def slow_save(*arguments):
        stage.now += 1000

    stage.eval_seconds = 500
    monkeypatch.setattr(checkpoint, "save", slow_save)
    outcome = run(submit(ONE_SECOND_STEPS), *TIMED)
    assert outcome.column("score") == [1, 4, 7, 10]
    assert outcome.column("accumulated_eval_time") == [500, 1000, 1500, 2000]


@pytest.mark.parametrize(("flavor", "steps"), [("v0.5", 60), ("v1.0", 30)])
def test_self_tuning_has_the_flavors_longer_budget(run, submit, stage, flavor, steps):
    flags = "--tuning_ruleset=self", "--config.step_hint=20", f"--flavor={flavor}"
    assert run(submit(), *flags).result["global_step"] == steps


def test_at_mini_scale_steps_count_and_a_submission_sees_nominal_seconds(run, submit, stage):
    path = submit("""
        import stage

        def update_params(current_param_container, workload, train_state, eval_results, **others):
            stage.now += 1e6
            scores = [metrics["score"] for _, metrics in eval_results]
            seen = train_state["accumulated_submission_time"], *scores
            stage.seen.append([seconds / workload.max_allowed_runtime_sec for seconds in seen])
            return None, current_param_container, None
    """)
    outcome = run(path, "--config.step_hint=10", "--config.eval_period=4")
    assert outcome.column("global_step") == [1, 4, 8, 10]
    assert outcome.column("score") == [1e6, 4e6, 8e6, 10e6]
    assert stage.seen[5] == pytest.approx([0.5, 0.1, 0.4])


def test_each_trial_compiles_in_a_process_of_its_own(run, submit, tmp_path):
    path = submit("""
        import os, jax

        def update_params(current_param_container, workload, **others):
            seen = {"pid": os.getpid(), "cache": int(jax.config.jax_enable_compilation_cache)}
            workload.metrics_logger.append_scalar_metrics(seen, 0)
            return jax.jit(lambda x: x + 1)(1), current_param_container, None
    """)
    flags = "--num_tuning_trials=2", "-m", 1, "--skip_evals", "--scale=full"
    outcome = run(path, *flags, framework="jax")
    first, second = (outcome.rows("measurements.csv", trial)[0] for trial in (1, 2))
    assert first["pid"] != second["pid"]
    assert first["cache"] == second["cache"] == "0"
    assert all(outcome.json("result.json", trial)["compile_seconds"] > 0 for trial in (1, 2))
