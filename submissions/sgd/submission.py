"""SGD with Nesterov momentum. Put any optax transformation in its place."""

import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def init_optimizer_state(
    workload: spec.Workload,
    model_params: spec.ParameterContainer,
    model_state: spec.ModelAuxiliaryState,
    hyperparameters: spec.Hyperparameters,
    rng: spec.RandomState,
) -> spec.OptimizerState:
    rate = baseline.WarmupCosine(hyperparameters.learning_rate, workload.step_hint, 0.05)
    optimizer = optax.sgd(rate, momentum=0.9, nesterov=True)
    return step.init(workload, model_params, optimizer, baseline.StepOptions(grad_clip=1.0))
