"""Applies `--config.<field>=<value>` to nested frozen dataclasses."""

import ast
import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from algoperf.errors import InputError, unknown

T = TypeVar("T")
WORDS = {"true": True, "false": False, "none": None, "null": None}


def override(value: T, overrides: Mapping[str, str]) -> T:
    """Returns `value` with fields replaced. Unknown fields and wrong types are refused."""
    declared, changes = _declared_types(value), {}
    for name, text in overrides.items():
        if name not in declared:
            raise unknown("--config field", name, declared)
        changes[name] = _parse(name, text, declared[name])
    try:
        return typing.cast(T, _replace(value, changes))
    except InputError as error:
        raise InputError(f"--config: {error}") from None


def check_limits(model: Any, **limits: tuple[float, float]) -> None:
    """For a model's settings, which users can override with anything."""
    for name, (least, most) in limits.items():
        if not least <= getattr(model, name) <= most:
            raise InputError(f"model.{name} must be from {least} to {most:,}.")


def check_widths(model: Any, *names: str) -> None:
    for name in names:
        widths = getattr(model, name)
        if not 1 <= len(widths) <= 64 or not all(
            type(x) is int and 1 <= x <= 2**16 for x in widths
        ):
            raise InputError(f"model.{name} must be 1 to 64 widths up to 65,536, as in (64,32).")


def check_choice(model: Any, name: str, *choices: str) -> None:
    if getattr(model, name) not in choices:
        raise InputError(f"model.{name} must be one of {', '.join(choices)}.")


def _declared_types(value: Any, prefix: str = "") -> dict[str, Any]:
    declared: dict[str, Any] = {}
    for name, kind in typing.get_type_hints(type(value)).items():
        if dataclasses.is_dataclass(getattr(value, name)):
            declared |= _declared_types(getattr(value, name), f"{prefix}{name}.")
        else:
            declared[prefix + name] = kind
    return declared


def _parse(name: str, text: str, declared: Any) -> Any:
    from ml_collections import config_dict  # Only a run with overrides pays for the import.

    is_optional = type(None) in typing.get_args(declared)
    kind = typing.get_args(declared)[0] if is_optional else typing.get_origin(declared) or declared
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = WORDS.get(text.lower(), text)
    field = config_dict.placeholder(kind)
    try:
        # ml-collections would let None into any field, and a bool into a number.
        if (value is None and not is_optional) or (isinstance(value, bool) and kind is not bool):
            raise TypeError
        field.set(value)
    except TypeError:
        raise InputError(f"--config.{name}={text}: the value must be {kind.__name__}.") from None
    return field.get()


def _replace(value: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    fields = {
        name: _replace(old, changes, f"{prefix}{name}.")
        if dataclasses.is_dataclass(old)
        else changes.get(prefix + name, old)
        for name, old in vars(value).items()
    }
    return dataclasses.replace(value, **fields)
