"""A workload whose gradient is known: row i's loss is sum(curvature / 2 * theta^2 + g_i * theta).

Values are given and returned in PyTorch's layout. JAX holds the same layers in its own.
"""

import collections
import types

import numpy as np

from algoperf import spec
from algoperf.backend import load_backend
from algoperf.run.submission import find_source, load
from tests.support import to_numpy

# Nearly square, so that the eigenvectors of a single gradient's Gram matrices are unique.
SHAPES = {
    "conv.weight": (4, 1, 2, 2),
    "embedding.weight": (9, 4),
    "head.bias": (3,),
    "head.weight": (3, 4),
    "norm.gain": (),
    "norm.weight": (5,),
    **{f"square{i}.weight": (5, 5) for i in range(3)},
    "tall.weight": (5, 4),
}
STEPS, HINT, ROWS = 36, 32, 8
MASK = np.float32([1, 1, 1, 1, 1, 0, 0, 1])  # The ranks and micro-batches have unequal counts.


def kind(name):
    if "embedding" in name:
        return "embedding"
    return "matrix" if len(SHAPES[name]) > 1 else "vector"


def problem():
    """Returns each parameter's start, and the g of each step and row."""
    rng = np.random.default_rng(0)
    start = {name: np.float32(0.1 * rng.standard_normal(shape)) for name, shape in SHAPES.items()}
    start["head.bias"] *= 0
    rows = {
        name: np.exp(0.5 * rng.standard_normal(shape))
        * np.float32(0.01 * (0.1 + rng.standard_normal((STEPS, ROWS, *shape))))
        for name, shape in SHAPES.items()
    }
    return start, {name: np.float32(g) for name, g in rows.items()}


START, ROW_GRADS = problem()
GRADS = {name: np.average(g.astype(float), 1, MASK) for name, g in ROW_GRADS.items()}


def to_jax(name, x):
    """The last axes of x are the parameter's."""
    if kind(name) != "matrix":
        return x
    return np.moveaxis(x, (-4, -3), (-1, -2)) if name == "conv.weight" else x.swapaxes(-1, -2)


def from_jax(name, x):
    return np.moveaxis(x, (-1, -2), (-4, -3)) if name == "conv.weight" else to_jax(name, x)


class Toy(spec.Workload):
    step_hint, scale, metrics_logger = HINT, "mini", None
    definition = types.SimpleNamespace(base="toy")

    def __init__(self, framework, curvature=0.0):
        self.framework, self.curvature, self.backend = framework, curvature, load_backend(framework)

    def init_model_fn(self, rng):
        params = self._jax_params() if self.framework == "jax" else self._module()
        self.param_shapes, self.model_params_types = SHAPES, {}
        return params, None

    def _jax_params(self):
        from algoperf.jax_sharding_utils import replicate

        tree = collections.defaultdict(dict)
        for name, x in START.items():
            layer, leaf = name.split(".")
            tree[layer][leaf] = to_jax(name, np.array(x))
        return replicate(dict(tree))

    def _module(self):
        import torch

        from algoperf.torch_backend.devices import device

        losses = self._losses

        class Model(torch.nn.ModuleDict):
            def forward(self, batch):
                return losses(self.get_parameter, batch)

        model = Model({name.split(".")[0]: torch.nn.Module() for name in SHAPES})
        for name, x in START.items():
            layer, leaf = name.split(".")
            setattr(model[layer], leaf, torch.nn.Parameter(torch.tensor(x)))
        return model.to(device())

    def _losses(self, get, batch):
        terms = ((self.curvature / 2 * get(name) + batch[name]) * get(name) for name in SHAPES)
        return sum(term.reshape(len(term), -1).sum(1) for term in terms)

    def model_fn(self, params, batch, *others):
        if self.framework == "pytorch":
            return params(batch), None
        return self._losses(lambda name: _leaf(params, name), batch), None

    def loss_fn(self, labels, losses, mask, label_smoothing):
        return {"summed": (losses * mask).sum(), "n_valid_examples": mask.sum()}

    def is_output_params(self, key):
        return key.startswith("head")

    def batch(self, step, rows):
        arrays = {name: g[step] for name, g in ROW_GRADS.items()}
        if self.framework == "jax":
            arrays = {name: to_jax(name, g) for name, g in arrays.items()}
        arrays |= {"targets": MASK, "weights": MASK}
        return self.backend.to_device({name: x[rows] for name, x in arrays.items()})


def _leaf(params, name):
    layer, leaf = name.split(".")
    return params[layer][leaf]


class Run:
    """A submission at work on the toy. `submission` is a name, a path or the functions."""

    def __init__(self, submission, framework, point=None, curvature=0.0, wrap=lambda model: model):
        if not hasattr(submission, "update_params"):
            submission = load(find_source(str(submission), framework))
        self.submission, self.toy = submission, Toy(framework, curvature)
        self.key, self.step, self.eval_results = self.toy.backend.key(0), 0, []
        self.params = wrap(self.toy.init_model_fn(self.key)[0])
        self.point = point and collections.namedtuple("Hyperparameters", point)(**point)
        self.state = submission.init_optimizer_state(
            self.toy, self.params, None, self.point, self.key
        )

    def call(self, function, **more):
        self.state, self.params, _ = function(
            workload=self.toy,
            current_param_container=self.params,
            model_state=None,
            optimizer_state=self.state,
            eval_results=self.eval_results,
            global_step=self.step,
            rng=self.key,
            **more,
        )

    def train(self, until=STEPS, rows=slice(None)):
        while self.step < until:
            self.call(self.submission.update_params, batch=self.toy.batch(self.step, rows))
            self.step += 1
        return self.weights()

    def weights(self):
        if self.toy.framework == "jax":
            return {name: from_jax(name, np.array(_leaf(self.params, name))) for name in SHAPES}
        pairs = zip(SHAPES, self.params.parameters(), strict=True)
        return {name: to_numpy(tensor).copy() for name, tensor in pairs}


def distance(found, wanted, names=SHAPES):
    """The largest error of a tensor, relative to how far it moved."""
    norm = np.linalg.norm
    return np.max([norm(found[n] - wanted[n]) / norm(wanted[n] - START[n]) for n in names])
