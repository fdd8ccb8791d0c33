"""Two nodes, which are network namespaces of this machine, under real launchers."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.cluster.conftest import NODES, need
from tests.cluster.fates import Fated
from tests.support import repeatable

pytestmark = pytest.mark.slow
PASSED_ON = ("PYTHONPATH", "ALGOPERF_CACHE_DIR", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


def torchrun(command):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master_addr=nodea"]
    return {node: [*launcher, f"--node_rank={i}", *command] for i, node in enumerate(NODES)}


def mpirun(command, enter):
    need("mpirun")
    exports = [word for name in PASSED_ON if name in os.environ for word in ("-x", name)]
    options = f"--allow-run-as-root --bind-to none --mca plm_rsh_agent {enter} -H nodea,nodeb"
    return {"nodea": ["mpirun", *options.split(), *exports, sys.executable, *command]}


@pytest.mark.parametrize("launcher", ["torchrun", "mpirun"])
def test_a_job_on_two_nodes_survives_a_killed_rank(
    enter, tmp_path, monkeypatch, launcher, framework
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    fated = Fated(tmp_path, framework)

    def job(name):
        command = ["-m", "algoperf", *fated.flags(name)]
        commands = torchrun(command) if launcher == "torchrun" else mpirun(command, enter)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        nodes = [
            subprocess.Popen([enter, node, shlex.join(line)], stdin=subprocess.DEVNULL, **pipes)
            for node, line in commands.items()
        ]
        said = "".join(node.communicate(timeout=600)[0] for node in nodes)
        return [node.returncode for node in nodes], said

    codes, said = job("unbroken")
    assert not any(codes), said
    unbroken = fated.outcome("unbroken")
    found = unbroken.json("meta_data_0.json")
    assert (found["hosts"], found["node_count"], found["process_count"]) == ([*NODES], 2, 2)
    assert unbroken.column("global_step") == [1, 10, 20, 30, 40]

    for rank, step in [(1, 15), (0, 33)]:  # The process that the launcher started is killed.
        fated.doom(rank, step, "die_with_parent")
        codes, said = job("broken")
        print(f"{launcher}, {framework}: rank {rank}: ended in {fated.seconds_since_doom():.1f} s")
        assert all(codes) and f"rank {rank} died" in said, said
    codes, said = job("broken")
    assert not any(codes) and "resumed at step 30" in said, said
    assert repeatable(fated.outcome("broken")) == repeatable(unbroken)
