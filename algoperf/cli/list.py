"""`algoperf list`."""

from collections.abc import Sequence

from algoperf.cli.flags import Flags


def main(arguments: Sequence[str]) -> int:
    Flags("usage: algoperf list\n\nShows the workloads, algorithms and flavors.").parse(arguments)

    from algoperf.run.algorithms import shipped_algorithms
    from algoperf.workload.flavors import FLAVORS
    from algoperf.workload.registry import all_definitions

    print(f"{'Workloads (-w)':<47}{'metric':<24}{'mini target':<13}full target")
    for each in all_definitions():
        mini, full = (
            "none" if x is None else f"{x:g}" for x in (each.mini.target, each.full.target)
        )
        print(f"  {each.name:<45}{each.metric:<24}{mini:<13}{full}")
    print("\nAlgorithms (-s)")
    for name, algorithm in sorted(shipped_algorithms().items()):
        print(f"  {name:<16}{algorithm.summary()}")
    print("\nFlavors (--flavor)")
    for name, flavor in FLAVORS.items():
        precision = "TF32" if flavor.tf32 else "float32"
        print(f"  {name:<10}{flavor.studies} studies, {precision}, budgets for {flavor.hardware}")
    return 0
