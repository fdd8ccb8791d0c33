"""All that a trial needs to know, as a value that can be sent to another process."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

from algoperf.data.store import Store
from algoperf.run.submission import Source
from algoperf.workload.flavors import Flavor
from algoperf.workload.settings import Settings


@dataclasses.dataclass(frozen=True)
class TrialOptions:
    """The flags of these names."""

    self_tuning: bool = False
    max_global_steps: int | None = None
    train_to_test_target: bool = False
    skip_evals: bool = False
    save_checkpoints: bool = True
    save_intermediate_checkpoints: bool = True
    torch_compile: bool | None = None
    capture_jax_trace: bool = False
    profile: bool = False
    micro_batches: int = 1
    precision: str = "float32"
    log_norms_every: int = 0
    checkpoint_every: int = 600
    stop_when_beaten: bool = False
    processes: int | None = None
    rank_timeout: int = 900
    use_wandb: bool = False

    def budget_factor(self, flavor: Flavor) -> float:
        return flavor.self_tuning_factor if self.self_tuning else 1


@dataclasses.dataclass(frozen=True)
class TrialPlan:
    folder: Path
    workload: str
    scale: str
    flavor: Flavor
    settings: Settings
    store: Store
    source: Source
    hyperparameters: dict[str, Any] | None
    rng_seed: int  # The command's.
    seed: int  # This trial's, derived from it.
    overrides: dict[str, str]
    options: TrialOptions
    flags: dict[str, Any]
    submission_files: tuple[str, ...]  # Relative to the submission's folder.

    @property
    def counts_steps(self) -> bool:
        """Whether the budget and the evaluation period are steps, not seconds."""
        return self.scale == "mini"

    @property
    def budget(self) -> float:
        budget = self.settings.budget * self.options.budget_factor(self.flavor)
        return int(budget) if self.counts_steps else budget

    def identity(self) -> dict[str, Any]:
        """What must be the same for a trial to be resumed."""
        return {
            "rng_seed": self.rng_seed,
            "scale": self.scale,
            "flavor": self.flavor.name,
            "precision": self.options.precision,
            "data_fingerprint": self.store.fingerprint,
            "submission_sha256": hashlib.sha256(self.source.path.read_bytes()).hexdigest(),
            "hyperparameters": json.dumps(self.hyperparameters, sort_keys=True),
            "settings": json.dumps(dataclasses.asdict(self.settings), sort_keys=True),
        }
