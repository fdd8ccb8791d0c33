import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Dropout
from workloads.probe.definition import GRADIENT_SCALES, INPUTS, OUTPUTS, Config


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        init = nn.initializers.normal(0.1)
        fits = [nn.Dense(OUTPUTS, kernel_init=init)(batch["inputs"]) for _ in GRADIENT_SCALES]
        fixed = jax.lax.stop_gradient(outputs := jnp.stack(fits, 1))
        return fixed + (outputs - fixed) * jnp.array(GRADIENT_SCALES)[:, None]


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, INPUTS))}


def output_parameters(config: Config) -> list[str]:
    return [f"Dense_{len(GRADIENT_SCALES) - 1}"]
