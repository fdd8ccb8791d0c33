"""A benchmark that tells whether an optimizer really trains faster."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from algoperf.workload.workload import Workload

__version__ = "0.2.0"


def get_workload(
    name: str, framework: str = "jax", scale: str = "mini", flavor: str = "v1.0"
) -> Workload:
    """Returns the workload `name` as a baseline submission sees it."""
    # Imported here so that `algoperf --help` and `algoperf.spec` stay light.
    from algoperf.workload.workload import Workload

    return Workload.named(name, framework, scale, flavor)
