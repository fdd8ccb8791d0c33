"""The optimizers' formulas in float64 NumPy, one block at a time. They share no code with ours."""

import collections
import itertools
import math

import numpy as np


def rate(k, peak, hint, warmup_factor):
    warmup = math.floor(warmup_factor * hint)
    if k < warmup:
        return peak * k / warmup
    return peak * (1 + math.cos(math.pi * min(1, (k - warmup) / max(hint - warmup, 1)))) / 2


def nadamw(theta, grads, h, hint):
    b1, b2, m, v = 1 - h["one_minus_beta1"], h["beta2"], 0, 0
    for t, g in enumerate(grads, 1):
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        u = (b1 * m + (1 - b1) * g) / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + 1e-8)
        eta = rate(t - 1, h["learning_rate"], hint, h["warmup_factor"])
        theta = theta - eta * (u + h["weight_decay"] * theta)
    return theta


def shampoo(theta, grads, h, hint, graft_only=False):
    limit, shape = h["max_preconditioner_dim"], []
    for length in theta.shape:
        if length > 1 and shape and shape[-1] * length <= limit:
            shape[-1] *= length
        elif length > 1:
            shape.append(length)
    shape = shape or [1]
    result = theta.reshape(shape).copy()
    for block in itertools.product(
        *([slice(i, i + limit) for i in range(0, n, limit)] for n in shape)
    ):
        own = [g.reshape(shape)[block] for g in grads]
        result[block] = _shampoo_block(result[block], own, h, hint, graft_only)
    return result.reshape(theta.shape)


def _shampoo_block(theta, grads, h, hint, graft_only):
    b1, b2, mu = (1 - h[f"one_minus_{name}"] for name in ("beta1", "beta2", "momentum"))
    m, v, momentum, grams, roots = 0, 0, 0, collections.defaultdict(float), {}
    for t, g in enumerate(grads, 1):
        for axis in range(g.ndim):
            others = [other for other in range(g.ndim) if other != axis]
            grams[axis] = b2 * grams[axis] + (1 - b2) * np.tensordot(g, g, (others, others))
            if t % h["precondition_frequency"] == 0 and not graft_only:
                values, vectors = np.linalg.eigh(grams[axis] / (1 - b2**t))
                values = values - min(values.min(), 0) + 1e-8
                q = h["inv_root_override"] or 2 * g.ndim
                roots[axis] = vectors @ np.diag(values ** (-1 / q)) @ vectors.T
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        p = a = filtered = (b1 * m + (1 - b1) * g if h["use_nadam"] else m) / (1 - b1**t)
        if h["grafting_type"] == "ADAM" or graft_only:
            p = a = filtered / (np.sqrt(v / (1 - b2**t)) + 1e-8)
        if roots:
            p = filtered
            for axis, root in roots.items():
                p = np.moveaxis(np.tensordot(root, p, (1, axis)), 0, axis)
            p = p * np.linalg.norm(a) / (np.linalg.norm(p) + 1e-16)
        u = p + h["weight_decay"] * theta
        if h["use_momentum"]:
            momentum = mu * momentum + (1 - mu) * u
            u = (1 - mu) * u + mu * momentum
        steps = int(h["step_hint_factor"] * hint)
        theta = theta - rate(t - 1, h["learning_rate"], steps, h["warmup_factor"]) * u
    return theta
