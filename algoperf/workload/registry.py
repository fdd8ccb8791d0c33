"""Finds workloads by name. A definition is imported only when it is asked for."""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from algoperf.errors import InputError, unknown
from algoperf.workload.definition import Definition
from algoperf.workload.official_targets import OFFICIAL_TARGETS
from algoperf.workload.target_file import SetTarget, read_targets

MINI_TARGETS = Path(__file__).with_name("mini_targets.json")
PROBE = "probe"  # `algoperf regression` runs it. It is no benchmark, so it is not listed.
ENTRY_POINT_GROUP = "algoperf.workloads"
# Each base workload's module. Its `DEFINITIONS` holds the base and its variants, whose names
# begin with the base's.
MODULES = {
    name: f"workloads.{name}.definition"
    for name in (
        "cifar",
        "criteo1tb",
        "fastmri",
        "finewebedu_lm",
        "imagenet_resnet",
        "imagenet_vit",
        "librispeech_conformer",
        "librispeech_deepspeech",
        "mnist",
        "ogbg",
        "wmt",
    )
}


@functools.cache
def _added_modules() -> dict[str, str]:
    """The same for the workloads of other installed packages. They cannot replace ours."""
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINT_GROUP)
    return {entry.name: entry.module for entry in found if entry.name not in MODULES}


@functools.cache
def _mini_targets() -> dict[str, SetTarget]:
    return read_targets(MINI_TARGETS)


def _with_targets(definition: Definition) -> Definition:
    mini, full = _mini_targets()[definition.name], OFFICIAL_TARGETS[definition.name]
    return dataclasses.replace(
        definition,
        full=dataclasses.replace(definition.full, target=full.validation, test_target=full.test),
        mini=dataclasses.replace(definition.mini, target=mini.validation, test_target=mini.test),
    )


@functools.cache
def _family(base: str) -> tuple[Definition, ...]:
    if base in MODULES:
        return tuple(map(_with_targets, importlib.import_module(MODULES[base]).DEFINITIONS))
    module = _added_modules()[base]
    try:
        return tuple(importlib.import_module(module).DEFINITIONS)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"cannot load the workload {base} from {module}.DEFINITIONS: {error}. "
            "Repair or uninstall the package that adds it."
        ) from error


def _bases() -> Iterator[str]:
    yield from MODULES
    yield from _added_modules()  # Looking for these takes time, so they come last.


def all_definitions() -> list[Definition]:
    return [definition for base in _bases() for definition in _family(base)]


def get_definition(name: str) -> Definition:
    if name == PROBE:
        probe: Definition = importlib.import_module("workloads.probe.definition").PROBE
        return probe
    for base in filter(name.startswith, _bases()):
        for definition in _family(base):
            if definition.name == name:
                return definition
    raise unknown("workload", name, (definition.name for definition in all_definitions()))


def definition_for_dataset(name: str) -> Definition:
    """Returns the first workload that trains on the data set."""
    for base in itertools.chain(filter(lambda base: base.startswith(name), MODULES), _bases()):
        if (first := _family(base)[0]).dataset.name == name:
            return first
    raise unknown("data set", name, sorted({each.dataset.name for each in all_definitions()}))
