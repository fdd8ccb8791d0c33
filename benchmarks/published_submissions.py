"""Runs the submissions of github.com/mlcommons/submissions_algorithms, unedited, on mini workloads.

    python benchmarks/published_submissions.py CHECKOUT OUT [WORKLOAD ...]

Each takes 20 steps on each workload, with a point of its search space if it has one. A
finished run is kept in OUT and not repeated. The table at the end gives each failure's cause.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

from algoperf.cli.main import main as algoperf

STEPS = 20
QUICK = ["--config.eval_examples=8", "--config.target=None"]
WORKLOADS = ["criteo1tb", "imagenet_vit", "ogbg"]


def run(path: Path, workload: str, folder: Path) -> str:
    results = list(folder.glob(f"{workload}_*/trial_1/result.json"))
    if not results or json.loads(results[0].read_bytes())["status"] != "completed":
        ruleset = "self" if "self_tuning" in path.parts else "external"
        flags = ["-w", workload, "-s", str(path), f"--tuning_ruleset={ruleset}", f"-m={STEPS}"]
        where = [f"--experiment_dir={folder.parent}", f"-e={folder.name}", "--overwrite"]
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            code = algoperf(["run", *flags, *where, "--rng_seed=1", *QUICK])
        print(errors.getvalue(), end="", file=sys.stderr)
        if code == 2:
            return "refused: " + errors.getvalue().splitlines()[-1].replace(str(path), "it")
    (file,) = folder.glob(f"{workload}_*/trial_1/result.json")
    result = json.loads(file.read_bytes())
    return f"{result['status']} at step {result['global_step']} {result['error'] or ''}"


def main(checkout: Path, out: Path, workloads: list[str]) -> None:
    lines = []
    for path in sorted(checkout.glob("**/submissions/*_tuning/*/submission.py")):
        name = "-".join(path.parent.relative_to(checkout).parts)
        lines += [f"{name} {each}: {run(path, each, out / name)}" for each in workloads]
    print("\n".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:] or WORKLOADS)
