"""Run as a script by `test_several_devices.py`: the toy on two ranks, or on two JAX devices."""

import copy
import sys
from pathlib import Path

import numpy as np

from algoperf.errors import InputError
from algoperf.run import checkpoint
from tests.algorithms import toy
from tests.algorithms.test_contract import CURVATURE, POINTS, by_formula

NAMES = ["muon", "shampoo", "soap"]


def train(name, framework, rows=slice(None), **options):
    point = POINTS[name] | {"micro_batches": 2}
    run = toy.Run(name, framework, point, CURVATURE.get(name, 0.0), **options)
    assert toy.distance(run.train(rows=rows), by_formula(name, framework)) < 2e-4, name
    return run


def in_pytorch(rank, folder):
    import torch
    import torch.distributed as dist
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    reductions = []

    def wrap(model):
        def count(state, bucket):
            reductions.append(bucket.index())
            return allreduce_hook(state, bucket)

        model = torch.nn.parallel.DistributedDataParallel(model)
        model.register_comm_hook(None, count)
        return model

    for name in [*NAMES, "nesterov", "sam", "schedule_free"]:
        reductions.clear()
        run = train(name, "pytorch", slice(4 * rank, 4 * rank + 4), wrap=wrap)
        assert len(reductions) == toy.STEPS * (2 if name == "sam" else 1), name
        if name in NAMES:
            optimizer = run.state["optimizer"] if name == "shampoo" else run.state["optimizer"][0]
            counts = [None, None]
            dist.all_gather_object(counts, sum(optimizer.shares.own_blocks))
            assert 0.3 < counts[0] / sum(counts) < 0.7, (name, counts)
        if name == "shampoo":
            states = [None, None]
            dist.all_gather_object(states, copy.deepcopy(optimizer.state_dict()))
            optimizer.load_state_dict(states[rank])
            try:
                optimizer.load_state_dict(states[1 - rank])
            except InputError:
                continue
            raise AssertionError("it took the other rank's state")
    dist.destroy_process_group()


def in_jax(folder):
    import jax

    assert jax.device_count() == 2
    for name in NAMES:
        run = train(name, "jax")
        shares = [x for x in jax.tree.leaves(run.state[0]) if not x.is_fully_replicated]
        assert bool(shares) == (name != "muon"), name  # Muon shares work, but has no such state.
        assert all(2 * len(x.addressable_shards[0].data) == len(x) for x in shares)
        assert run.state[1]._step._cache_size() == 1, "the step was compiled twice"
        checkpoint.save(folder, 1, run.state, run.toy.backend, False)
        before = jax.device_get(run.state[0])
        restored = checkpoint.restore(folder, run.state, run.toy.backend)
        assert jax.tree.all(jax.tree.map(np.array_equal, before, restored[0]))


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    in_jax(folder) if sys.argv[1] == "jax" else in_pytorch(int(sys.argv[1]), folder)
