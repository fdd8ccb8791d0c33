"""The numbers that a run goes by: from the definition, the flavor, the data and `--config`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from algoperf.data.store import Origin
from algoperf.errors import InputError
from algoperf.workload.definition import Definition
from algoperf.workload.flavors import V1_0, Flavor
from algoperf.workload.overrides import override

MINI_EVALUATIONS = 20  # Within the step hint.
BATCH_MULTIPLE = 8
# An untrained full-size model takes hours to evaluate on a CPU, and on generated data the result
# means nothing.
GENERATED_FULL_EVAL_EXAMPLES = 4
ORIGIN_WITH_TARGET: dict[str, Origin] = {"mini": "generated", "full": "official"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Every field can be overridden. Budget and period are steps at mini scale, else seconds."""

    model: Any
    batch_size: int
    step_hint: int
    budget: float
    eval_period: float
    eval_batch_size: int
    eval_examples: int | None  # The most to evaluate of each split.
    target: float | None
    test_target: float | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "model" or value is None:
                continue
            if not math.isfinite(value) or (value <= 0 and "target" not in name):
                raise InputError(f"{name} must be a finite number above 0, not {value}.")


def resolve(
    definition: Definition,
    scale: str,
    flavor: Flavor,
    *,
    origin: Origin | None = None,
    batch_size: int | None = None,
    eval_batch_size: int | None = None,
    overrides: Mapping[str, str] | None = None,
) -> Settings:
    """Takes the submission's full-scale batch sizes. The defaults give the standard problem."""
    sizes, rules = definition.scale(scale), definition.budget(flavor)
    has_target = origin in (None, ORIGIN_WITH_TARGET[scale])
    is_speed_check = (scale, origin) == ("full", "generated")
    settings = Settings(
        model=sizes.model,
        batch_size=batch_size or definition.full.baseline_batch_size,
        step_hint=rules.step_hint,
        budget=rules.seconds,
        eval_period=rules.eval_period_seconds,
        eval_batch_size=eval_batch_size or sizes.eval_batch_size,
        eval_examples=GENERATED_FULL_EVAL_EXAMPLES if is_speed_check else None,
        target=sizes.target if has_target else None,
        test_target=sizes.test_target if has_target else None,
    )

    def update(**defaults: Any) -> Settings:
        return override(dataclasses.replace(settings, **defaults), overrides or {})

    if scale == "full":
        return update()
    # Each of these follows from the one before, as the user may have overridden it.
    shrunk = settings.batch_size * sizes.baseline_batch_size / definition.full.baseline_batch_size
    settings = update(batch_size=max(1, round(shrunk / BATCH_MULTIPLE)) * BATCH_MULTIPLE)
    settings = update(step_hint=max(1, definition.mini_rows // settings.batch_size))
    period = math.ceil(settings.step_hint / MINI_EVALUATIONS)
    return update(budget=settings.step_hint, eval_period=period)


def model_settings(definition: Definition, scale: str, overrides: Mapping[str, str]) -> Any:
    """Returns only the model's settings, which are all that preparing data depends on."""
    for name in overrides:
        if not name.startswith("model."):
            raise InputError(f"--config.{name} is not a model setting. Pass it to the run instead.")
    return resolve(definition, scale, V1_0, overrides=overrides).model


def check_device_count(settings: Settings, devices: int) -> None:
    for name in ("batch_size", "eval_batch_size"):
        if getattr(settings, name) % devices:
            raise InputError(
                f"{name} {getattr(settings, name)} cannot be split among {devices} devices. "
                f"Pass --config.{name} with a multiple of {devices}."
            )
