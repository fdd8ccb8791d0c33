"""`algoperf regression`."""

from collections.abc import Sequence
from pathlib import Path

from algoperf.cli.flags import Flags
from algoperf.errors import InputError

LEAST_STEPS = 250
USAGE = """
    usage: algoperf regression -s ALGORITHM [-w a,b] [-f FRAMEWORK] [--record] [flags]

    Tells whether an algorithm still trains as it did: compares its losses with stored curves, and
    its steps to target with recorded convergence points. Exits with 1 if anything has drifted.
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("What to run")
    f.string("submission_path s", "shampoo", "A shipped algorithm's name, or a .py file.")
    f.string("against", None, "For a file: the shipped algorithm that it should train like.")
    f.string("workloads w", None, "Names, parted by commas. Default: the nine scored ones.")
    f.choice("framework f", None, ["jax", "pytorch"], "Default: each that is installed.")
    f.string("data_dir", None, "Prepared data, for one workload. Default: the built-in data.")
    f.choice("scale", None, ["mini", "full"], "Default: the data's; mini without --data_dir.")
    f.boolean("convergence", True, "Train to the target too. At full scale that takes hours.")
    f.integer("jobs", 1, "How many runs go on at once.", least=1)
    f.section("References")
    f.string("references", None, "The folder of curves.json and rcps.json. Default: shipped ones.")
    f.boolean("record", False, "Record both afresh, in place of comparing.")
    f.integer("steps", 270, "With --record: the length of a curve.", least=LEAST_STEPS)
    f.integer("seeds", 6, "With --record: the runs for a convergence point.", least=6)
    f.section("Output")
    f.string("output_dir", "experiment_runs/regression", "For junit.xml, summary.md and the runs.")
    f.boolean("resume_last_run", False, "Keep the runs that are there, and finish the rest.")
    f.parse(arguments)
    if f.overrides:
        raise InputError("--config would change what the references are of. Leave it out.")

    from algoperf.regression.session import Session, find_cells

    workloads = None if f["workloads"] is None else f.required("workloads").split(",")
    cells = find_cells(
        f.required("submission_path"), f["against"], workloads, f["framework"], f.path("data_dir"),
        f["scale"],
    )  # fmt: skip
    output = f.path("output_dir") or Path()
    session = Session(cells, f.path("references"), output, f["jobs"], f["resume_last_run"])
    if f["record"]:
        return session.record(f["steps"], f["seeds"] if f["convergence"] else 0)
    return session.check(f["convergence"])
