import dataclasses


@dataclasses.dataclass(frozen=True)
class Config:
    """Each field can be overridden, as with --config.model.width=128."""

    width: int = 64
    classes: int = 3
