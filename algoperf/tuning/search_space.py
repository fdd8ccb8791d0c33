"""Reads a search space file: an object of ranges and choices, or a list of points."""

import dataclasses
import json
import keyword
import math
import re
from pathlib import Path
from typing import Any

from algoperf import terminal
from algoperf.errors import InputError

Point = dict[str, Any]
MAX_FILE_BYTES = 16 << 20
RANGE_KEYS = ("min", "max", "scaling")
# Published search spaces say "uniform" for "linear".
SCALINGS = {"log": "log", "linear": "linear", "uniform": "linear"}
FORMS = '{"min": 0.1, "max": 1, "scaling": "log"} or {"feasible_points": [...]}'


@dataclasses.dataclass(frozen=True)
class Range:
    min: float
    max: float
    scaling: str

    def at(self, u: float) -> float:
        if self.scaling == "log":
            value = math.exp((1 - u) * math.log(self.min) + u * math.log(self.max))
        else:
            value = (1 - u) * self.min + u * self.max
        return min(max(value, self.min), self.max)  # Rounding must not leave the range.


@dataclasses.dataclass(frozen=True)
class Choices:
    choices: list[Any]

    def at(self, u: float) -> Any:
        return self.choices[int(u * len(self.choices))]


SearchSpace = dict[str, Range | Choices] | list[Point]


def load_search_space(path: Path, trials: int) -> SearchSpace:
    """Returns the space in the file, if it is valid and can supply so many trials."""
    try:
        content = _read(path)
        space: SearchSpace
        if isinstance(content, dict):
            space = {_name(name): _dimension(name, entry) for name, entry in content.items()}
        elif isinstance(content, list):
            space = _points(content, trials)
        else:
            raise InputError("it must hold an object of ranges and choices, or a list of points.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name, value in _values(space):
        if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
            terminal.warn(f'{path}: {name} has the text "{value}". For a number, drop the quotes.')
    return space


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return json.loads(data, object_pairs_hook=_without_duplicates)  # It knows BOMs and UTF-16.
    except OSError as error:
        raise InputError(f"cannot read the search space: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("this is not text in UTF-8 or UTF-16. Save it as plain JSON.") from None
    except RecursionError:
        raise InputError("its lists or objects are nested too deeply.") from None
    except json.JSONDecodeError as error:
        raise InputError(_explain(error)) from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"duplicate key {key!r}. Keep one of them.")
        found[key] = value
    return found


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return f"the file is empty. Give each hyperparameter {FORMS}."
    cause = f"{error.msg}."
    if rest.startswith(("//", "/*", "#")):
        cause = "JSON allows no comment. Remove it."
    elif re.match(r",\s*[\]}]", before[-1:] + rest) or "trailing comma" in error.msg:
        cause = "JSON allows no comma after the last item. Remove it."
    elif rest.startswith(("'", "\u201c", "\u2018")):
        cause = 'JSON needs straight double quotes (").'
    elif rest.startswith(("True", "False", "None")):
        cause = "JSON writes true, false and null."
    return f"line {error.lineno}, column {error.colno}: {cause}"


def _name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise InputError(
            f"{name!r} cannot be read as `hyperparameters.{name}`. Use letters, digits and "
            "underscores, begin with a letter, and avoid Python's keywords."
        )
    return name


def _dimension(name: str, entry: Any) -> Range | Choices:
    if not isinstance(entry, dict):
        fixed = json.dumps({"feasible_points": entry if isinstance(entry, list) else [entry]})
        raise InputError(f"{name} is a bare value. Write {fixed}.")
    for key in entry:
        if key not in (*RANGE_KEYS, "feasible_points"):
            raise InputError(f"{name} has the unknown key {key!r}. Write {FORMS}.")
    if "feasible_points" not in entry:
        return _range(name, entry)
    choices = entry["feasible_points"]
    if len(entry) > 1:
        raise InputError(f"{name} mixes feasible_points with min, max or scaling. Keep one form.")
    if not isinstance(choices, list):
        raise InputError(
            f"{name}: feasible_points must be a list, such as {json.dumps([choices])}."
        )
    if not choices:
        raise InputError(f"{name}: feasible_points is empty. List at least one value.")
    return Choices([_not_nan(name, choice) for choice in choices])


def _range(name: str, entry: dict[str, Any]) -> Range:
    for key in RANGE_KEYS:
        if key not in entry:
            raise InputError(f"{name} has no {key}. Write {FORMS}.")
    low, high, scaling = _bound(name, entry, "min"), _bound(name, entry, "max"), entry["scaling"]
    if not isinstance(scaling, str) or scaling not in SCALINGS:
        raise InputError(f'{name} has the scaling {json.dumps(scaling)}. Use "log" or "linear".')
    if low > high:
        raise InputError(f"{name}: min ({low}) is above max ({high}). Swap them.")
    if scaling == "log" and low <= 0:
        raise InputError(f'{name}: log scaling needs a min above 0. Raise it, or use "linear".')
    return Range(low, high, SCALINGS[scaling])


def _bound(name: str, entry: dict[str, Any], key: str) -> float:
    value = entry[key]
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise InputError(f"{name}: {key} must be a finite number, not {json.dumps(value)}.")
    return float(value)


def _not_nan(name: str, value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise InputError(f"{name} is NaN. Give a number.")
    return value


def _points(points: list[Any], trials: int) -> list[Point]:
    if not points:
        raise InputError("the list of points is empty. List one for each trial.")
    for number, point in enumerate(points, 1):
        if not isinstance(point, dict):
            raise InputError(f"point {number} must be an object of names and values.")
        if odd := sorted(point.keys() ^ points[0].keys()):
            raise InputError(f"only one of point 1 and point {number} has {', '.join(odd)}.")
        for name, value in point.items():
            _not_nan(_name(name), value)
            if isinstance(value, dict) and value.keys() & {"min", "max", "feasible_points"}:
                raise InputError(
                    f"point {number}: {name} has min, max or feasible_points, but a listed point "
                    "holds plain values. To sample, remove the brackets of the list."
                )
    if len(points) < trials:
        raise InputError(
            f"it lists {len(points)} points for {trials} trials. Add some, or lower "
            "--num_tuning_trials."
        )
    return points


def _values(space: SearchSpace) -> list[tuple[str, Any]]:
    if isinstance(space, list):
        return [item for point in space for item in point.items()]
    listed = {name: each.choices for name, each in space.items() if isinstance(each, Choices)}
    return [(name, value) for name, choices in listed.items() for value in choices]
