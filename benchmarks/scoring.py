"""Times `algoperf score` on a folder of logs, and on ten copies of each of its submissions.

usage: python benchmarks/scoring.py LOGS [flags of algoperf score]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3


def measure(logs: Path, output: Path, flags: list[str]) -> tuple[float, float, float]:
    """Returns the wall seconds, CPU seconds and peak megabytes (on Linux) of one command."""
    where = [f"--submission_directory={logs}", f"--output_dir={output}"]
    command, start = [sys.executable, "-m", "algoperf", "score", *where, *flags], time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("algoperf score failed.")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(logs: Path, flags: list[str]) -> None:
    files = len(list(logs.rglob("eval_measurements.csv")))
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            (linked := Path(name) / "logs").mkdir()
            for submission in logs.resolve().iterdir():
                for copy in range(copies):
                    (linked / f"{submission.name}_{copy}").symlink_to(submission)
            wall, cpu, peak = min(
                measure(linked, Path(name) / "out", flags) for _ in range(REPEATS)
            )
        print(f"{copies * files:>7,} files: {wall:5.2f} s, {cpu:5.2f} s of CPU, {peak:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
