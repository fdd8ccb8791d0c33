"""With two devices and two micro-batches each, the algorithms still follow their formulas."""

import concurrent.futures
import sys

import pytest

from tests.support import ROOT, python

ON_CPU = {
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "JAX_NUM_CPU_DEVICES": "2",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
}


@pytest.mark.parametrize("processes", [["jax"], [0, 1]], ids=["jax", "pytorch"])
def test_devices_share_the_batch_and_the_optimizers_work(processes, tmp_path):
    def start(process):
        script = "tests.algorithms.several_devices"
        return python("-m", script, process, tmp_path, env=ON_CPU, cwd=ROOT, timeout=300)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for done in list(pool.map(start, processes)):
            assert done.returncode == 0, done.stderr
