"""Finds workloads by name. A definition is imported only when it is asked for."""

import importlib

from algoperf.errors import unknown
from algoperf.workload.definition import Definition

# Each base workload's module. Its `DEFINITIONS` holds the base and its variants, whose names
# begin with the base's.
MODULES = {
    name: f"workloads.{name}.definition"
    for name in ("cifar", "fastmri", "imagenet_resnet", "imagenet_vit", "mnist", "wmt")
}


def _family(base: str) -> tuple[Definition, ...]:
    return tuple(importlib.import_module(MODULES[base]).DEFINITIONS)


def all_definitions() -> list[Definition]:
    return [definition for base in MODULES for definition in _family(base)]


def get_definition(name: str) -> Definition:
    for base in filter(name.startswith, MODULES):
        for definition in _family(base):
            if definition.name == name:
                return definition
    raise unknown("workload", name, (definition.name for definition in all_definitions()))


def definition_for_dataset(name: str) -> Definition:
    """Returns the first workload that trains on the data set."""
    by_dataset = {each.dataset.name: each for each in reversed(all_definitions())}
    if name not in by_dataset:
        raise unknown("data set", name, sorted(by_dataset))
    return by_dataset[name]
