"""`algoperf list`."""

from collections.abc import Sequence

from algoperf.cli.flags import Flags


def main(arguments: Sequence[str]) -> int:
    Flags("usage: algoperf list\n\nShows the workloads, algorithms and flavors.").parse(arguments)

    from algoperf.run.algorithms import shipped_algorithms
    from algoperf.workload.flavors import FLAVORS
    from algoperf.workload.registry import all_definitions

    print(f"{'Workloads (-w)':<34}{'metric':<10}{'mini target':<13}full target")
    for each in all_definitions():
        print(f"  {each.name:<32}{each.metric:<10}{each.mini.target:<13g}{each.full.target:g}")
    print("\nAlgorithms (-s)")
    for name, algorithm in shipped_algorithms().items():
        print(f"  {name:<16}{algorithm.summary()}")
    print("\nFlavors (--flavor)")
    for name, flavor in FLAVORS.items():
        precision = "TF32" if flavor.tf32 else "float32"
        print(f"  {name:<10}{flavor.studies} studies, {precision}, budgets for {flavor.hardware}")
    return 0
