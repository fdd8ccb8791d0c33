import contextlib
import os
import secrets
import shutil
import signal
import subprocess

import pytest

ENTER = """#!/bin/sh
# Like ssh: runs a command line on a node.
node=$1; shift
exec ip netns exec {prefix}$node unshare --uts sh -c \\
  'mount --bind {hosts} /etc/hosts && hostname $0 && eval "exec env $*"' $node "$@"
"""
NODES = {"nodea": "10.77.0.1", "nodeb": "10.77.0.2"}


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"needs the program {program}")


@pytest.fixture
def enter(tmp_path):
    """Makes two nodes: network namespaces that reach only each other. Returns their `ssh`."""
    need("ip", "unshare")
    prefix = f"algoperf-{secrets.token_hex(3)}-"
    first, second = (prefix + node for node in NODES)

    def ip(line):
        return subprocess.run(["ip", *line.split()], check=True, capture_output=True, text=True)

    def remove(name):
        for pid in ip(f"netns pids {name}").stdout.split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        ip(f"netns delete {name}")

    with contextlib.ExitStack() as made:
        for name in (first, second):
            try:
                ip(f"netns add {name}")
            except subprocess.CalledProcessError:
                pytest.skip("needs the right to make network namespaces")
            made.callback(remove, name)
        ip(f"link add eth0 netns {first} type veth peer name eth0 netns {second}")
        for node, address in NODES.items():
            ip(f"-n {prefix}{node} address add {address}/24 dev eth0")
            for device in ("lo", "eth0"):
                ip(f"-n {prefix}{node} link set {device} up")
        hosts, script = tmp_path / "hosts", tmp_path / "enter"
        hosts.write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in NODES.items()))
        script.write_text(ENTER.format(prefix=prefix, hosts=hosts))
        script.chmod(0o755)
        yield script
