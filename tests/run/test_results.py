"""How trials end, and what they report."""

import math

import pytest

from algoperf.run import checkpoint, result

TWENTY_STEPS = ["--config.step_hint=20", "--config.eval_period=5", "--config.target=10"]
ONE_SECOND_STEPS = """
    import stage

    def update_params(current_param_container, **others):
        stage.now += 1
        return None, current_param_container, None
"""


def test_a_trial_stops_at_the_validation_target_and_gives_the_time(run, submit, stage):
    stage.bleu = lambda step: (step + 0.5, 0.0)
    outcome = run(submit(ONE_SECOND_STEPS), *TWENTY_STEPS)
    wanted = {"status": "reached", "seconds_to_target": 10, "steps_to_target": 10}
    assert outcome.result.items() >= (wanted | {"global_step": 10, "rows_to_target": 80}).items()
    assert "reached the target (bleu 10) at step 10, in 10.0 s" in outcome.out


def test_it_can_go_on_to_the_test_target(run, submit, stage):
    stage.bleu = lambda step: (step, step)
    flags = "--config.test_target=15", "--train_to_test_target"
    found = run(submit(), *TWENTY_STEPS, *flags).result
    assert (found["steps_to_target"], found["global_step"]) == (10, 15)


@pytest.mark.parametrize("ruleset", ["external", "self"])
def test_a_miss_has_no_time(run, submit, stage, ruleset):
    stage.bleu = lambda step: (math.nan if step == 1 else 3.0, 99.0)
    outcome = run(submit(), *TWENTY_STEPS, f"--tuning_ruleset={ruleset}")
    wanted = {"status": "missed", "seconds_to_target": None, "steps_to_target": None}
    assert outcome.result.items() >= (wanted | {"best_metric": 3}).items()
    assert (outcome.code, "not reached" in outcome.out) == (0, True)


def test_a_metric_equal_to_the_target_is_a_hit(run, submit, stage):
    stage.bleu = lambda step: (10.0, 0.0)
    assert run(submit(), *TWENTY_STEPS).result["steps_to_target"] == 1


def test_a_study_names_its_fastest_trial(run, submit, stage):
    results = []
    for name, start in [("slow", 15), ("fast", 5), ("never", 99)]:
        stage.bleu = lambda step, start=start: (99.0 * (step >= start), 0.0)
        stored = run(submit(), *TWENTY_STEPS, name=name).result
        results.append(result.Result(**stored | {"trial": name}))
    assert "2 of 3 trials reached it. Best: fast" in result.summary(results)
    assert "not reached" in result.summary(results[2:])


def test_own_data_has_no_target(run, submit, stage):
    stage.bleu = lambda step: (100.0, 100.0)
    found = run(submit(), "--config.step_hint=5").result
    assert (found["status"], found["target"], found["global_step"]) == ("completed", None, 5)


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_max_global_steps_is_exact(run, submit, stage, steps):
    outcome = run(submit(), *TWENTY_STEPS, "-m", steps)
    assert (outcome.result["status"], outcome.result["global_step"]) == ("completed", steps)
    assert outcome.column("global_step")[-1] == steps


def test_nan_weights_end_the_trial_as_diverged(run, tmp_path, stage, framework):
    space = tmp_path / "huge.json"
    space.write_text('[{"learning_rate": 1e30, "precondition_frequency": 2}]')
    found = run("shampoo", *TWENTY_STEPS, "-t", space, framework=framework).result
    assert (found["status"], found["global_step"]) == ("diverged", 5)
    assert found["seconds_to_target"] is None


def test_at_full_scale_divergence_is_noticed_between_evaluations(run, submit, stage):
    path = submit("""
        import stage

        def update_params(current_param_container, global_step, **others):
            stage.now += 1
            if global_step == 3:
                next(current_param_container.parameters()).data[0, 0] = float("nan")
            return None, current_param_container, None
    """)
    found = run(path, "--scale=full").result
    assert (found["status"], found["global_step"]) == ("diverged", 4)


def test_failed_trials_are_recorded_and_the_study_goes_on(run, submit, tmp_path):
    path = submit("""
        import os

        def update_params(current_param_container, hyperparameters, **others):
            if hyperparameters.fate == "raise":
                raise KeyError("my own bug")
            if hyperparameters.fate == "die":
                os._exit(9)
            return None, current_param_container, None
    """)
    space = tmp_path / "fates.json"
    space.write_text('[{"fate": "raise"}, {"fate": "die"}, {"fate": "live"}]')
    outcome = run(path, "-t", space, "--num_tuning_trials=3", "-m", 1, "--skip_evals")
    first, second, third = (outcome.json("result.json", trial) for trial in (1, 2, 3))
    assert [x["status"] for x in (first, second, third)] == ["failed", "failed", "completed"]
    assert "my own bug" in first["error"] and "code 9" in second["error"]
    assert outcome.code == 1 and f'File "{path}"' in outcome.err


@pytest.mark.parametrize("where", ["evaluating", "saving"])
def test_an_error_off_the_clock_fails_the_trial(run, submit, stage, monkeypatch, where):
    def fail(*arguments):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(*((stage, "bleu") if where == "evaluating" else (checkpoint, "save")), fail)
    outcome = run(submit(), *TWENTY_STEPS)
    assert (outcome.code, outcome.result["status"], outcome.result["global_step"]) == (
        1,
        "failed",
        1,
    )
    assert f"out of memory while {where}" in outcome.out


def test_a_submission_learns_nothing_about_the_test_split(run, submit, stage):
    path = submit("""
        import stage

        def update_params(current_param_container, eval_results, train_state, **others):
            stage.seen = [eval_results, train_state]
            return None, current_param_container, None
    """)
    stage.bleu = lambda step: (0.0, 99.0)
    outcome = run(path, *TWENTY_STEPS, "--config.test_target=1")
    eval_results, train_state = stage.seen
    assert [step for step, _ in eval_results] == [1, 5, 10, 15, 20]
    assert set(outcome.rows()[0]) - set(eval_results[0][1]) == {"test/bleu"}
    assert train_state["test_goal_reached"] is False
    with pytest.raises(TypeError):
        train_state["training_complete"] = True


def test_training_complete_error_counts_only_the_steps_taken(run, submit, stage):
    path = submit("""
        from algoperf import spec

        def update_params(current_param_container, global_step, **others):
            if global_step == 7:
                raise spec.TrainingCompleteError
            return None, current_param_container, None
    """)
    outcome = run(path, *TWENTY_STEPS)
    assert (outcome.result["global_step"], outcome.result["status"]) == (7, "missed")
    assert outcome.column("global_step") == [1, 5, 7]


def test_training_goes_on_from_what_prepare_for_eval_returns(run, submit, stage):
    path = submit("""
        import stage

        def prepare_for_eval(current_param_container, global_step, **others):
            return global_step, current_param_container, None

        def update_params(current_param_container, optimizer_state, **others):
            stage.seen.append(optimizer_state)
            return optimizer_state, current_param_container, None
    """)
    run(path, *TWENTY_STEPS, "-m", 7)
    assert stage.seen == [None, 1, 1, 1, 1, 5, 5]


def test_no_random_key_is_handed_out_twice(run, submit, stage, framework):
    path = submit("""
        import stage

        def data_selection(*arguments):
            stage.seen.append(arguments[-1])

        def update_params(current_param_container, rng, **others):
            stage.seen.append(rng)
            return None, current_param_container, None

        prepare_for_eval = update_params
    """)
    run(path, "--config.step_hint=200", framework=framework)
    assert len({tuple(key.tolist()) for key in stage.seen}) == len(stage.seen) == 421


@pytest.mark.parametrize("ruleset", ["external", "self"])
def test_skip_evals_is_honoured(run, submit, stage, ruleset):
    outcome = run(submit(), *TWENTY_STEPS, "--skip_evals", f"--tuning_ruleset={ruleset}")
    assert outcome.result["status"] == "completed"
    assert not (outcome.trial() / "eval_measurements.csv").exists()
