"""Times Shampoo's optimizer step beside the competition entry's, and beside its bare products.

    python benchmarks/shampoo.py ENTRY [WORKLOAD:SCALE ...]

ENTRY is the `submission.py` of Distributed Shampoo in github.com/mlcommons/submissions_algorithms.
All sides take the entry's first point, the PyTorch model's tensors and the same random gradients.
The roots are due every few steps here, and their cost is spread over the published 100. Times are
CPU seconds on a CPU, so pin the process to one core.
"""

import collections
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
import torch

import algoperf
from algoperf.run.submission import find_source, load
from algoperf.torch_backend import devices, roles
from reference_algorithms.paper_baselines.shampoo.hyperparameters import Hyperparameters
from reference_algorithms.paper_baselines.shampoo.jax.submission import shampoo

CASES = ["ogbg:full", "imagenet_vit:full", "wmt:mini"]
FREQUENCY, PUBLISHED_FREQUENCY = 5, 100
Step = Callable[[], Any]


def seconds(step: Step) -> float:
    now = time.process_time if devices.device().type == "cpu" else time.perf_counter
    start = now()
    step()
    devices.wait()
    return now() - start


def bare_products(stacks: list[dict[str, Any]]) -> Step:
    """Each block's Gram matrices and products with its roots, into memory that is there already."""
    work = []
    for stack in stacks:
        for root in stack["roots"]:
            rows = torch.randn_like(stack["m"]).view(len(root), root.shape[1], -1)
            work.append((rows, torch.empty_like(root), torch.empty_like(rows)))

    def step() -> None:
        for rows, square, out in work:
            torch.bmm(rows, rows.mT, out=square)
            torch.bmm(square, rows, out=out)

    return step


def in_pytorch(submission: str, workload: Any, point: dict[str, Any]) -> tuple[Any, Any]:
    """Returns a fresh model and the submission's optimizer for it."""
    key, h = workload.backend.key(0), collections.namedtuple("Point", point)(**point)
    model, _ = workload.init_model_fn(key)
    init = load(find_source(submission, "pytorch")).init_optimizer_state
    optimizer = init(workload, model, None, h, key)["optimizer"]
    optimizer.param_groups[0]["lr"] = point["learning_rate"]
    return model, optimizer


class InJax:
    def __init__(self, workload: Any, model: Any, point: dict[str, Any]) -> None:
        parameters = list(roles.describe(workload, model).values())
        optimizer = shampoo(parameters, Hyperparameters(**point), workload.step_hint)
        self.params = [jnp.array(tensor.detach().cpu().numpy()) for tensor in model.parameters()]
        self.state, self.grads = jax.jit(optimizer.init)(self.params), list[Any]()

        def update(grads: Any, state: Any, params: Any) -> Any:
            updates, state = optimizer.update(grads, state, params)
            return state, optax.apply_updates(params, updates)

        self.update = jax.jit(update, donate_argnums=(1, 2))

    def step(self) -> None:
        found = self.update(self.grads, self.state, self.params)
        self.state, self.params = jax.block_until_ready(found)


def amortised(times: list[float]) -> float:
    """Takes the times of steps 1, 2, ... Those up to the first roots are a warm-up."""
    steps = list(enumerate(times, 1))[FREQUENCY:]
    plain = statistics.median(x for t, x in steps if t % FREQUENCY)
    with_roots = statistics.median(x for t, x in steps if not t % FREQUENCY)
    return plain + (with_roots - plain) / PUBLISHED_FREQUENCY


def measure(entry: Path, name: str, scale: str) -> dict[str, float]:
    point = json.loads(entry.with_name("tuning_search_space.json").read_bytes())[0]
    point["precondition_frequency"] = FREQUENCY
    workload = algoperf.get_workload(name, "pytorch", scale)
    their_model, theirs = in_pytorch(str(entry), workload, point)
    model, ours = in_pytorch("shampoo", workload, point)
    in_jax, floor = (
        InJax(workload, model, point),
        bare_products(ours.state[next(model.parameters())]["stacks"]),
    )
    steps = {"entry": theirs.step, "PyTorch": ours.step, "JAX": in_jax.step, "products": floor}
    times = collections.defaultdict(list)
    for _ in range(FREQUENCY * (3 if scale == "full" else 20)):
        for own, other in zip(model.parameters(), their_model.parameters(), strict=True):
            own.grad = 0.01 * torch.randn_like(own)
            other.grad = own.grad.clone()
        in_jax.grads = [jnp.array(tensor.grad.cpu().numpy()) for tensor in model.parameters()]
        jax.block_until_ready(in_jax.grads)
        for side, step in steps.items():  # In turn, so that a busy machine slows all alike.
            times[side].append(seconds(step))
    return {side: amortised(each) for side, each in times.items()}


def main(entry: Path, cases: list[str]) -> None:
    gains = collections.defaultdict(list)
    for case in cases:
        found = measure(entry, *case.split(":"))
        print(case, *(f"{side} {found[side] * 1e3:.1f} ms" for side in ("entry", "products")))
        for side in ("PyTorch", "JAX"):
            gains[side].append(found["entry"] / found[side])
            print(
                f"  {side}: {found[side] * 1e3:.1f} ms, {gains[side][-1]:.2f}x as fast as the "
                f"entry, {found[side] / found['products']:.2f}x the products' time"
            )
    for side, each in gains.items():
        print(f"{side}: {statistics.geometric_mean(each):.2f}x in geometric mean")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or CASES)
