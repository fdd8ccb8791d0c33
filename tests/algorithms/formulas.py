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


def linear_rate(k, h, hint):
    warmup, peak = math.floor(h["warmup_factor"] * hint), h["learning_rate"]
    end = warmup + math.floor((hint - warmup) * h["decay_steps_factor"])
    return np.interp(k, [0, warmup, end], [0, peak, peak * h["end_factor"]])


def _steps(grads, h, hint):
    for t, g in enumerate(grads, 1):
        yield t, g, rate(t - 1, h["learning_rate"], hint, h["warmup_factor"])


class _Adam:
    def __init__(self, h):
        self.b1, self.b2, self.m, self.v, self.t = 1 - h["one_minus_beta1"], h["beta2"], 0, 0, 0

    def __call__(self, g, more=0):
        self.t += 1
        self.m = self.b1 * self.m + (1 - self.b1) * g
        self.v = self.b2 * self.v + (1 - self.b2) * g**2
        d = np.sqrt(self.v / (1 - self.b2**self.t)) + 1e-8
        return (self.m / (1 - self.b1**self.t) + more) / d


def adamw(theta, grads, h, hint):
    adam = _Adam(h)
    for _, g, eta in _steps(grads, h, hint):
        theta = theta - eta * (adam(g) + h["weight_decay"] * theta)
    return theta


def momentum(theta, grads, h, hint, look_ahead=False):
    b1, b = 1 - h["one_minus_beta1"], 0
    for k, g in enumerate(grads):
        u = g + h["weight_decay"] * theta
        b = b1 * b + u
        theta = theta - linear_rate(k, h, hint) * (u + b1 * b if look_ahead else b)
    return theta


def nesterov(theta, grads, h, hint):
    return momentum(theta, grads, h, hint, look_ahead=True)


def lamb(theta, grads, h, hint):
    adam = _Adam(h)
    for _, g, eta in _steps(grads, h, hint):
        u = adam(g) + h["weight_decay"] * theta
        size, length = np.linalg.norm(theta), np.linalg.norm(u)
        theta = theta - eta * u * (size / length if size and length else 1)
    return theta


def adafactor(theta, grads, h, hint):
    b1, m, r, c, v = 1 - h["one_minus_beta1"], 0, 0, 0, 0
    for t, g, eta in _steps(grads, h, hint):
        b, s = 0.99 * (1 - 0.99 ** (t - 1)) / (1 - 0.99**t), g**2 + 1e-30
        if g.ndim >= 2:
            r, c = b * r + (1 - b) * s.mean(-1), b * c + (1 - b) * s.mean(-2)
            v = np.einsum("...i,...j->...ij", r / r.mean(-1, keepdims=True), c)
        else:
            v = b * v + (1 - b) * s
        x = g / np.sqrt(v)
        m = b1 * m + (1 - b1) * eta * x / max(1, np.sqrt(np.mean(x**2)))
        theta = theta - m - eta * h["weight_decay"] * theta
    return theta


def sam(theta, grads, h, hint, curvature):
    """`theta` is all parameters in one vector. The gradient is `curvature * theta + g`."""
    adam = _Adam(h)
    for _, g, eta in _steps(grads, h, hint):
        first = curvature * theta + g
        second = curvature * (theta + h["rho"] * first / np.linalg.norm(first)) + g
        second = second * min(1, h["grad_clip"] / (np.linalg.norm(second) + 1e-6))
        theta = theta - eta * (adam(second) + h["weight_decay"] * theta)
    return theta


def schedule_free(x, grads, h, hint, curvature):
    b1, b2, z, v, total = 1 - h["one_minus_beta1"], h["beta2"], x, 0, 0
    for t, g in enumerate(grads, 1):
        y = b1 * x + (1 - b1) * z
        g = curvature * y + g
        eta = max(h["learning_rate"] * min(1, t / math.floor(h["warmup_factor"] * hint)), 1e-8)
        v = b2 * v + (1 - b2) * g**2
        z = z - eta * math.sqrt(1 - b2**t) * (g / (np.sqrt(v) + 1e-8) + h["weight_decay"] * y)
        total += eta**2
        x = (1 - eta**2 / total) * x + eta**2 / total * z
    return x


def lion(theta, grads, h, hint):
    b1, b2, m = 1 - h["one_minus_beta1"], h["beta2"], 0
    for _, g, eta in _steps(grads, h, hint):
        theta = theta - eta * (np.sign(b1 * m + (1 - b1) * g) + h["weight_decay"] * theta)
        m = b2 * m + (1 - b2) * g
    return theta


def ademamix(theta, grads, h, hint):
    adam, slow = _Adam(h), 0
    first, last = math.log(adam.b1), math.log(h["beta3"])
    for t, g, eta in _steps(grads, h, hint):
        done = min(t / hint, 1)
        b3 = math.exp(first * last / ((1 - done) * last + done * first))
        slow = b3 * slow + (1 - b3) * g
        theta = theta - eta * (adam(g, done * h["alpha"] * slow) + h["weight_decay"] * theta)
    return theta


def muon(theta, grads, h, hint, kind):
    """Takes PyTorch's layout. `kind` is "matrix", "embedding" or "vector"."""
    if kind != "matrix":
        return adamw(theta, grads, h | {"weight_decay": h["adamw_weight_decay"]}, hint)
    b, m = h["muon_beta"], 0
    for _, g, eta in _steps(grads, h, hint):
        m = b * m + (1 - b) * g
        x = (b * m + (1 - b) * g).reshape(len(g), -1)
        x = x / (np.linalg.norm(x) + 1e-7)
        for _ in range(5):
            a = x @ x.T
            x = 3.4445 * x + (-4.775 * a + 2.0315 * a @ a) @ x
        s = math.sqrt(max(1, g.shape[0] / g.shape[1]))
        theta = theta - eta * (s * x.reshape(g.shape) + h["weight_decay"] * theta)
    return theta


def soap(theta, grads, h, hint, kind):
    if kind == "vector":
        return adamw(theta, grads, h, hint)
    b1, b2, m, v, grams, bases = 1 - h["one_minus_beta1"], h["beta2"], 0, 0, [0, 0], []
    for step, g, eta in _steps(grads, h, hint):
        g, t = g.reshape(len(g), -1), step - 1
        if t:
            p, q = bases
            m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * (p.T @ g @ q) ** 2
            n = p @ (p.T @ m @ q / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + 1e-8)) @ q.T
            theta = theta - eta * (n.reshape(theta.shape) + h["weight_decay"] * theta)
        grams = [b2 * old + (1 - b2) * x @ x.T for old, x in zip(grams, (g, g.T), strict=True)]
        if t == 0:
            bases = [np.linalg.eigh(gram)[1][:, ::-1] for gram in grams]
        elif t % h["precondition_frequency"] == 0:
            bases = [np.linalg.qr(gram @ old)[0] for gram, old in zip(grams, bases, strict=True)]
        if kind == "embedding":
            bases[0] = np.eye(len(g))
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
