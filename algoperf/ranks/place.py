"""A process's place in a job, as torchrun, Open MPI or srun tells it."""

import dataclasses
import os
from typing import NamedTuple

from algoperf.errors import InputError


class Launcher(NamedTuple):
    """The names of its environment variables."""

    rank: str
    size: str
    local_rank: str
    local_size: str | None
    job: tuple[str, ...]  # Together they tell a job from the others that run at the time.


# The innermost first: srun may start mpirun, and either may start torchrun.
LAUNCHERS = (
    Launcher(
        "RANK",
        "WORLD_SIZE",
        "LOCAL_RANK",
        "LOCAL_WORLD_SIZE",
        ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"),
    ),
    Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        ("PMIX_NAMESPACE",),
    ),
    Launcher(
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_LOCALID",
        None,
        ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    ),
)


@dataclasses.dataclass(frozen=True)
class Place:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # How many ranks this node has.

    @classmethod
    def from_environment(cls) -> "Place":
        if (launcher := _launcher()) is None or (size := _number(launcher.size)) == 1:
            return cls()
        if launcher.local_size:
            local_size = _number(launcher.local_size, default=size)
        else:
            local_size = -(-size // _number("SLURM_STEP_NUM_NODES"))
        rank = _number(launcher.rank)
        if rank >= size:
            raise InputError(f"{launcher.rank}={rank} must be below {launcher.size}={size}.")
        return cls(rank, size, _number(launcher.local_rank), local_size)

    @property
    def has_one_node(self) -> bool:
        return self.local_size == self.size

    def environment(self) -> dict[str, str]:
        """torchrun's variables, which PyTorch submissions read."""
        values = map(str, dataclasses.astuple(self))
        return dict(zip(map(str, LAUNCHERS[0]), values, strict=False))


def job_name() -> str:
    launcher = _launcher()
    return ":".join(os.environ.get(name, "") for name in launcher.job) if launcher else ""


def _launcher() -> Launcher | None:
    return next((each for each in LAUNCHERS if os.environ.get(each.size)), None)


def _number(name: str, default: int | None = None) -> int:
    text = os.environ.get(name, str(default))
    if not text.isdecimal():
        raise InputError(
            f"the environment says that a launcher started this process, but {name} is "
            f"{os.environ.get(name, 'not set')}. Start it with torchrun, mpirun or srun, or unset "
            "WORLD_SIZE."
        )
    return int(text)
