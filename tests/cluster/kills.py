"""Kills runs with SIGKILL at random moments, resumes them, and compares them with unbroken ones.

    python -m tests.cluster.kills FOLDER

does so 108 times, over the nine mini workloads and both frameworks. Run it again to go on.
"""

import collections
import fcntl
import itertools
import multiprocessing
import os
import random
import signal
import stat
import sys
import threading
import time
from pathlib import Path

from algoperf.cli.main import main
from algoperf.run import checkpoint
from algoperf.run.learner import Learner
from algoperf.workload.flavors import V1_0
from tests.support import FRAMEWORKS, Outcome, repeatable

STEPS, PERIOD = 30, 5
KILLS = {"pytorch": 9, "jax": 3}  # On each workload. JAX takes longer to start.
ALGORITHMS = ("nadamw", "shampoo", "schedule_free")
# Forked from a process that has only imported these, a run starts seconds sooner.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["algoperf.tuning.experiment", "tests.support", "flax.linen", "optax", "torch._dynamo"]
)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _live(arguments, folder, doom):
    """`doom` is a step, and how long after it to die: in seconds, writes or checkpoints."""
    import jax

    cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "compiled"))
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    take_step, fsync, writes = Learner.step, os.fsync, itertools.count()

    def deadly_fsync(descriptor):
        counts = doom[1] == "writes" or any(folder.glob(f"broken/*/*/.{checkpoint.PREFIX}*"))
        if counts and next(writes) == doom[2]:
            # The logs are open only for reading here. Any other file is left half written.
            if stat.S_ISREG((file := os.fstat(descriptor)).st_mode) and _is_writable(descriptor):
                os.ftruncate(descriptor, file.st_size // 2)
            _die()
        fsync(descriptor)

    def step(self, number, *others):
        if number >= doom[0]:
            Learner.step = take_step
            if doom[1] != "seconds":
                os.fsync = deadly_fsync
            else:
                timer = threading.Timer(doom[2], _die)
                timer.name, timer.daemon = "MainThread's doom", True
                timer.start()  # Named so that the harness does not warn of it.
        take_step(self, number, *others)

    if doom:
        Learner.step = step
    sys.exit(main(arguments))


def _is_writable(descriptor):
    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_WRONLY)


def _attempt(arguments, folder, doom=None):
    """Returns whether it was killed."""
    process = PROCESSES.Process(target=_live, args=(arguments, folder, doom))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def kill_and_compare(folder, workload, algorithm, framework, kills, seed=0):
    """Returns how many kills there were, and how many of them left a checkpoint half written."""
    rng, counts = random.Random(f"{seed}{workload}{algorithm}"), collections.Counter()
    flags = f"run -w {workload} -s {algorithm} -f {framework} --rng_seed=1 --config.target=none"
    sizes = f"--config.step_hint={STEPS} --config.eval_period={PERIOD} --config.eval_examples=16"
    command = [*flags.split(), *sizes.split(), f"--experiment_dir={folder}"]
    command.append("--nosave_intermediate_checkpoints")
    _attempt([*command, "-e", "unbroken", "--overwrite"], folder)
    unbroken, broken = (Outcome(0, "", "", folder / name) for name in ("unbroken", "broken"))
    durations = unbroken.column("total_duration")
    period_seconds = (durations[-1] - durations[1]) / (len(durations) - 2)

    while counts["kills"] < kills:  # A late kill may come after the end.
        how = "--overwrite"
        for step in sorted(rng.sample(range(STEPS), kills - counts["kills"])):
            delays = {"checkpoints": 0, "seconds": rng.uniform(0, period_seconds)}
            delays["writes"] = rng.randrange(6)  # A save syncs two logs, its file and the folder.
            doom = step, *list(delays.items())[counts["kills"] % len(delays)]
            if not _attempt([*command, "-e", "broken", how], folder, doom):
                break
            how = "--resume_last_run"
            torn = list(broken.trial().glob(f".{checkpoint.PREFIX}*"))
            counts.update(kills=1, in_saves=bool(torn))
        _attempt([*command, "-e", "broken", "--resume_last_run"], folder)
        assert repeatable(broken) == repeatable(unbroken)
        assert not list(broken.trial().glob(".*"))
    return counts


def sweep(folder):
    total, algorithms = collections.Counter(), itertools.cycle(ALGORITHMS)
    for framework in reversed(FRAMEWORKS):
        next(algorithms)
        for workload, algorithm in zip(V1_0.budgets, algorithms, strict=False):
            own, start = folder / f"{workload}_{framework}", time.monotonic()
            if not (record := own / "passed").exists():
                counts = kill_and_compare(own, workload, algorithm, framework, KILLS[framework])
                record.write_text(f"{counts['kills']} {counts['in_saves']}")
            kills, in_saves = map(int, record.read_text().split())
            total.update(kills=kills, in_saves=in_saves)
            seconds = time.monotonic() - start
            print(f"{own.name}, {algorithm}: {kills} kills, equal ({seconds:.0f} s)", flush=True)
    print(f"{total['kills']} kills, {total['in_saves']} of them while a checkpoint was written.")


if __name__ == "__main__":
    sweep(Path(sys.argv[1]))
