"""The JAX convolution whose derivative is rewritten on a CPU."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("size", "strides", "padding"),
    [((3, 3), (1, 1), "SAME"), ((3, 2), (2, 2), "SAME"), ((1, 1), (2, 1), ((1, 0), (0, 2)))],
)
def test_its_derivatives_are_the_native_ones(monkeypatch, size, strides, padding):
    import jax

    from algoperf.jax_backend import convolution

    def derivatives(convolve):
        def loss(x, kernel):
            return jax.numpy.sin(convolve(x, kernel, strides, padding)).sum()

        each = jax.vmap(jax.grad(loss, (0, 1)), (0, None))(images, kernel)
        return each, jax.jvp(loss, (images[0], kernel), (images[1], kernel))

    monkeypatch.setattr(convolution, "SMALLEST_KERNEL", 0)
    rng = np.random.default_rng(0)
    images, kernel = (rng.standard_normal(x, np.float32) for x in ((2, 2, 8, 7, 3), (*size, 3, 4)))
    images, kernel = jax.device_put((images, kernel))
    with jax.default_matmul_precision("float32"):
        found, wanted = (
            jax.tree.leaves(jax.jit(derivatives, static_argnums=0)(each))
            for each in (convolution.convolve, convolution._native)
        )
    for ours, native in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, native, rtol=1e-4, atol=1e-4)
