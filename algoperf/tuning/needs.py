"""What planning must learn from the submission and its framework, which take long to import."""

import dataclasses
from collections.abc import Sequence

from algoperf.backend import load_backend
from algoperf.run import provenance
from algoperf.run.submission import Source, batch_sizes


@dataclasses.dataclass(frozen=True)
class Needs:
    batch_size: int
    eval_batch_size: int | None
    devices: int  # That a trial would use on this node.
    gpus: int
    files: tuple[str, ...]


def find_needs(source: Source, workloads: Sequence[str]) -> dict[str, Needs]:
    files, backend = provenance.submission_files(source), load_backend(source.framework)
    sizes = {name: batch_sizes(source, name)[:2] for name in workloads}
    devices = len(backend.devices()) * backend.processes_per_node()
    gpus = 0 if backend.on_cpu() else devices
    return {name: Needs(*each, devices, gpus, files) for name, each in sizes.items()}
