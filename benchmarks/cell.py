"""One workload in one framework, for `speed.py`. Prints one JSON line."""

import argparse
import contextlib
import functools
import json
import math
import resource
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import algoperf
from algoperf import spec
from algoperf.data.locate import find_store
from algoperf.run import checkpoint
from algoperf.run.submission import find_source, load
from algoperf.workload.flavors import V1_0
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import resolve
from algoperf.workload.workload import Workload

# What a full-size model is given on a CPU, and for comparing devices.
SMALL_BATCHES = {"criteo1tb": 4096, "ogbg": 64, "imagenet_resnet": 8, "imagenet_vit": 8}


def seconds(workload: Workload, function: Callable[[], Any], repeats: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        result = function()  # Held, since the backend waits only for arrays that are alive.
        workload.backend.wait()
        del result
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


def small_batch(workload: Workload) -> int:
    is_mini = workload.scale == "mini"
    return (
        workload.settings.batch_size if is_mini else SMALL_BATCHES.get(workload.definition.base, 2)
    )


def flops_per_row(name: str, scale: str) -> float | None:
    """Three times the products and convolutions of the JAX model's forward pass, if JAX is here."""

    def count(program: Any) -> float:
        total = 0.0
        for step in program.eqns:
            options, size = step.params, math.prod(getattr(step.outvars[0].aval, "shape", ()))
            if step.primitive.name == "dot_general":
                (axes, _), _ = options["dimension_numbers"]
                total += 2 * size * math.prod(step.invars[0].aval.shape[axis] for axis in axes)
            elif step.primitive.name == "conv_general_dilated":
                total += 2 * size * math.prod(step.invars[1].aval.shape[:-1])
            inner = (x.jaxpr for x in options.values() if hasattr(x, "jaxpr"))
            total += options.get("length", 1) * sum(map(count, inner))
        return total

    if not algoperf.backend.is_installed("jax"):
        return None
    import jax

    workload = algoperf.get_workload(name, "jax", scale)
    key, rows = workload.backend.key(0), small_batch(workload)
    batch, mode = (
        next(workload._build_input_queue(key, "train", None, rows)),
        spec.ForwardPassMode.EVAL,
    )
    forward = jax.make_jaxpr(lambda p, s: workload.model_fn(p, batch, s, mode, None, False))
    return 3 * count(forward(*jax.eval_shape(workload.init_model_fn, key)).jaxpr) / rows


def matmul_rate(workload: Workload) -> float:
    side = 2048 if workload.backend.on_cpu() else 8192
    x = workload.backend.to_device({"x": np.ones((side, side), np.float32)})["x"]
    return 2 * side**3 / min(seconds(workload, lambda: x @ x) for _ in range(4))


def peak_gb(workload: Workload) -> float:
    if workload.backend.on_cpu():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if workload.framework == "jax":
        return float(sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9)
    return float(sys.modules["torch"].cuda.max_memory_allocated() / 1e9)


def optimizer_seconds(workload: Workload, params: Any, state: Any) -> float:
    """NAdamW's update alone. The parameters stand in for their gradients."""
    if workload.framework == "pytorch":
        return seconds(workload, state["optimizer"].step, 3)
    import jax
    import optax

    from reference_algorithms.paper_baselines.nadamw.hyperparameters import Hyperparameters
    from reference_algorithms.paper_baselines.nadamw.jax.submission import nadamw

    optimizer, held = nadamw(Hyperparameters(), workload.step_hint), [state[0], params]

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def update(state: Any, params: Any) -> list[Any]:
        updates, state = optimizer.update(params, state, params)
        return [state, optax.apply_updates(params, updates)]

    def step() -> None:
        held[:] = update(*held)

    step()
    return seconds(workload, step, 3)


class Training:
    """NAdamW on a workload, at the official batch size on a GPU."""

    def __init__(self, workload: Workload, compiles: bool) -> None:
        self.workload, backend, self.key = workload, workload.backend, workload.backend.key(0)
        backend.configure(tf32=True, cold=True)
        self.size = small_batch(workload) if backend.on_cpu() else workload.settings.batch_size
        self.repeats = 3 if backend.on_cpu() else 15
        self.submission = load(find_source("nadamw", workload.framework))
        self.params, self.model_state = workload.init_model_fn(self.key)
        if compiles:
            workload.compile(self.params)
        self.queue = workload._build_input_queue(self.key, "train", None, self.size)
        self.state = self.submission.init_optimizer_state(
            workload, self.params, self.model_state, None, self.key
        )

    def step(self, batch: spec.Batch) -> None:
        self.state, self.params, self.model_state = self.submission.update_params(
            self.workload, self.params, self.model_state, batch, self.state, 1, self.key
        )

    def seconds_a_step(self, next_batch: Callable[[], spec.Batch]) -> float:
        """Of steps that follow each other without waiting, as in a run."""

        def steps() -> None:
            for _ in range(self.repeats):
                self.step(next_batch())

        return seconds(self.workload, steps) / self.repeats


def plain(workload: Workload) -> dict[str, float]:
    """No `torch.compile`, unfused attention, and float32 batches that the step waits for."""
    training, backend = Training(workload, compiles=False), workload.backend
    with contextlib.ExitStack() as settings:
        if workload.framework == "jax":
            import jax

            on_host = jax.device_get(next(training.queue))
            copy = functools.partial(jax.device_put, on_host)
        else:
            from torch.nn.attention import SDPBackend, sdpa_kernel
            from torch.utils._pytree import tree_map

            settings.enter_context(sdpa_kernel(SDPBackend.MATH))
            on_host = tree_map(lambda x: x.cpu(), next(training.queue))
            device = next(training.params.parameters()).device
            copy = functools.partial(tree_map, lambda x: x.to(device), on_host)

        def next_batch() -> Any:
            batch = copy()
            backend.wait()
            return batch

        seconds(workload, lambda: training.step(next_batch()))
        return {"plain_step_s": training.seconds_a_step(next_batch)}


def times(workload: Workload, started: float, compiles: bool) -> dict[str, Any]:
    training, backend = Training(workload, compiles), workload.backend
    size, queue, before = training.size, training.queue, backend.compile_seconds() or 0
    batch = next(queue)
    seconds(workload, lambda: training.step(batch))
    found: dict[str, Any] = {
        "device": backend.devices()[0],
        "precision": workload.precision,
        "batch": size,
        "first_step_s": time.time() - started,
        "compile_s": (backend.compile_seconds() or 0) - before,
    }
    seconds(workload, lambda: training.step(batch))  # Allocators settle only now.
    found["step_s"] = training.seconds_a_step(lambda: batch)
    if not backend.on_cpu():  # A CPU has no device that could wait.
        found["data_wait"] = max(0, 1 - found["step_s"] / training.seconds_a_step(queue.__next__))
    found["rows_per_s"] = (
        20 * size / seconds(workload, lambda: [len(next(queue)) for _ in range(20)])
    )
    found["peak_gb"] = peak_gb(workload)
    params, model_state, state = training.params, training.model_state, training.state
    evaluate = functools.partial(workload.eval_model, workload.eval_batch_size, params, model_state)
    found["first_eval_s"], found["eval_s"] = (seconds(workload, evaluate) for _ in range(2))
    with tempfile.TemporaryDirectory() as folder:
        saved = {"params": params, "model_state": model_state, "optimizer_state": state}
        save = functools.partial(checkpoint.save, Path(folder), 1, saved, backend, False)
        found["checkpoint_s"] = seconds(workload, save)
    found["optimizer_s"] = optimizer_seconds(workload, params, state)
    found["matmul_gflops"] = (rate := matmul_rate(workload)) / 1e9
    if flops := flops_per_row(workload.definition.name, workload.scale):
        found["matmul_share"] = flops * size / rate / (found["step_s"] - found["optimizer_s"])
    return found


def loss(workload: Workload) -> dict[str, float]:
    """At weights that are the same on any device, which the frameworks' own draws are not."""

    def drawn(name: str, tensor: Any) -> np.ndarray:
        draws = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(100_003, "f")
        return 0.03 * np.resize(draws, tensor.shape) + np.float32(tensor.ndim == 1)

    backend, key, mode = workload.backend, workload.backend.key(0), spec.ForwardPassMode.EVAL
    backend.configure(tf32=False, cold=False)
    params, state = workload.init_model_fn(key)
    if workload.framework == "jax":
        params = sys.modules["jax"].tree.map_with_path(lambda p, x: drawn(str(p), x), params)
    else:
        for name, tensor in params.named_parameters():
            tensor.data = tensor.new_tensor(drawn(name, tensor))

    def summed(params: Any, batch: spec.Batch) -> Any:
        logits, _ = workload.model_fn(params, batch, state, mode, None, False)
        return workload.loss_fn(batch["targets"], logits, batch.get("weights"))["summed"]

    batch = next(workload._build_input_queue(key, "train", None, small_batch(workload)))
    return {"loss": float(backend.for_evaluation(summed)(params, batch))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workload", "framework", "scale"):
        parser.add_argument(name)
    parser.add_argument("what", choices=["data", "times", "plain", "loss"])
    parser.add_argument("--started", type=float, default=time.time())
    parser.add_argument("--micro_batches", type=int, default=1)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--torch_compile", action="store_true")
    args = parser.parse_args()
    definition = get_definition(args.workload)
    store = find_store(definition.dataset, None, args.scale, definition.scale(args.scale).model)
    found: dict[str, Any] = {}
    if args.what != "data":
        settings = resolve(definition, args.scale, V1_0, origin=store.origin)
        workload = Workload(definition, args.framework, args.scale, V1_0, settings, store)
        workload.micro_batches, workload.precision = args.micro_batches, args.precision
        if args.what == "times":
            compiles = args.torch_compile or not workload.backend.on_cpu()
            found = times(workload, args.started, compiles)
        else:
            found = (loss if args.what == "loss" else plain)(workload)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
