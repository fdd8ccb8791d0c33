"""Turns nested training state into JSON and arrays, and back. No pickle: loading runs no code.

Only data is saved. Classes and functions come from the state of a freshly initialised trial,
which is walked alongside.
"""

import collections
import contextlib
import enum
import io
import random
import re
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.backend import Backend
from algoperf.data.stream import Stream
from algoperf.errors import InputError

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, collections.deque)}
ABSENT: Any = object()


class MismatchError(Exception):
    """The saved state has something that the fresh one cannot take."""


def _has_state_dict(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _without_address(text: str) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def _has_own_state(value: Any) -> bool:
    """Such as random generators, which hand their state to pickle as plain data."""
    return hasattr(value, "__setstate__") and not getattr(value, "__dict__", None)


def _slots(value: Any) -> dict[str, Any]:
    names = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    return {
        name: getattr(value, name) for name in names if name[:2] != "__" and hasattr(value, name)
    }


def _attributes(value: Any) -> dict[str, Any]:
    return getattr(value, "__dict__", {}) | _slots(value)


class Flattener:
    """Equal states give equal trees, so that ranks can tell whether theirs differ."""

    def __init__(self, backend: Backend) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._backend = backend
        self._numbers: dict[int, int] = {}
        self._seen: list[Any] = []  # Holds on to each object, so that no id is used twice.
        self._memories: dict[int, int] = {}

    def flatten(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._numbers and not isinstance(value, tuple):
            return {"kind": "same", "id": self._numbers[id(value)]}
        self._numbers[id(value)] = len(self._seen)
        self._seen.append(value)
        return {"id": self._numbers[id(value)], **self._node(value)}

    def _node(self, value: Any) -> dict[str, Any]:
        if self._backend.is_tensor(value):
            data, details = self._backend.export_tensor(value)
            if "memory" in details:
                number = self._memories.setdefault(details["memory"], len(self._memories))
                details["memory"] = number
            return {"kind": "tensor", "array": self._add(data), "details": details}
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "array": self._add(np.asarray(value))}
        if _has_state_dict(value):
            return {"kind": "state_dict", "state": self.flatten(value.state_dict())}
        if isinstance(value, Mapping):
            items = [[self.flatten(key), self.flatten(item)] for key, item in value.items()]
            return {"kind": "mapping", "items": items}
        for name, sequence in SEQUENCES.items():
            if isinstance(value, sequence):
                return {"kind": name, "items": [self.flatten(item) for item in value]}
        if callable(value) or isinstance(value, spec.Workload | types.ModuleType | Stream):
            return {"kind": "code"}
        return self._other_node(value)

    def _other_node(self, value: Any) -> dict[str, Any]:
        if isinstance(value, enum.Enum):
            return {"kind": "enum", "name": value.name}
        if isinstance(value, bytes):
            return {"kind": "bytes", "array": self._add(np.frombuffer(value, np.uint8))}
        if isinstance(value, np.random.Generator):
            return {"kind": "generator", "state": self.flatten(value.bit_generator.state)}
        if isinstance(value, random.Random) or _has_own_state(value):
            with contextlib.suppress(TypeError):
                if (state := value.__reduce_ex__(2)[2:3]) and not isinstance(value, np.dtype):
                    return {"kind": "own_state", "state": self.flatten(state[0])}
        if (
            isinstance(value, Iterator)
            and not isinstance(value, io.IOBase)
            and not _attributes(value)
        ):
            raise InputError(
                f"the optimizer state holds {value!r}, and no checkpoint can hold an iterator. "
                "Keep a count in its place, or pass --nosave_checkpoints."
            )
        if _attributes(value) and not isinstance(value, io.IOBase | PurePath):
            return {"kind": "object", "state": self.flatten(_attributes(value))}
        # Such as a dtype, a lock or an open file, which a fresh trial has too.
        return {"kind": "opaque", "repr": _without_address(repr(value))}

    def _add(self, array: np.ndarray) -> str:
        name = f"arr_{len(self.arrays)}"
        self.arrays[name] = array
        return name


class Restorer:
    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        self._backend, self._arrays = backend, arrays
        self._restored: dict[int, Any] = {}
        self._claimed: dict[int, int] = {}

    def restore(self, node: Any, fresh: Any, path: str) -> Any:
        if not isinstance(node, dict):
            return node
        if node["kind"] == "same":
            return self._restored[node["id"]]
        self._restored[node["id"]] = fresh  # For what refers back to it from within.
        value = self._restored[node["id"]] = self._build(node, fresh, path)
        return value

    def _build(self, node: dict[str, Any], fresh: Any, path: str) -> Any:
        match node["kind"]:
            case "tensor":
                data = self._array(node)
                return self._backend.import_tensor(data, node["details"], fresh, self._claimed)
            case "array":
                return self._array(node)
            case "scalar":
                return self._array(node)[()]
            case "bytes":
                return self._array(node).tobytes()
            case "enum" if isinstance(fresh, enum.Enum):
                return type(fresh)[node["name"]]
            case "generator" if isinstance(fresh, np.random.Generator):
                fresh.bit_generator.state = self.restore(node["state"], ABSENT, path)
                return fresh
            case "own_state" if hasattr(fresh, "__setstate__"):
                fresh.__setstate__(self.restore(node["state"], fresh.__reduce_ex__(2)[2], path))
                return fresh
            case "mapping":
                return self._mapping(node["items"], fresh, path)
            case kind if kind in SEQUENCES:
                return self._sequence(SEQUENCES[kind], node["items"], fresh, path)
            case "state_dict" if _has_state_dict(fresh):
                saved = self.restore(node["state"], fresh.state_dict(), path)
                fresh.load_state_dict(saved)
                if hasattr(fresh, "param_groups"):
                    self._undo_casts(fresh.state_dict().get("state", {}), saved.get("state", {}))
                return fresh
            case "object" if hasattr(fresh, "__dict__") or hasattr(fresh, "__slots__"):
                for name, value in self.restore(node["state"], _attributes(fresh), path).items():
                    if name in _slots(fresh) or not hasattr(fresh, "__dict__"):
                        object.__setattr__(fresh, name, value)
                    else:
                        vars(fresh)[name] = value
                return fresh
            case "code" if fresh is not ABSENT and fresh is not None:
                return fresh
            case "opaque" if _without_address(node["repr"]) == _without_address(repr(fresh)):
                return fresh
        raise MismatchError(f"{path} cannot be rebuilt from what init_optimizer_state returns")

    def _undo_casts(self, loaded: dict[Any, Any], saved: dict[Any, Any]) -> None:
        """A PyTorch optimizer casts the state that it loads to the type of its parameters."""
        for index, own in loaded.items():
            for name, value in saved.get(index, {}).items() if isinstance(own, dict) else ():
                is_kept = self._backend.is_tensor(value) and self._backend.is_tensor(own.get(name))
                if is_kept and own[name].dtype != value.dtype:
                    own[name] = value

    def _array(self, node: dict[str, Any]) -> np.ndarray:
        try:
            return self._arrays[node["array"]]
        except ValueError as error:
            raise MismatchError(f"{node['array']} is not a plain array ({error})") from None

    def _mapping(self, items: list[Any], fresh: Any, path: str) -> Any:
        old = fresh if isinstance(fresh, Mapping) else {}
        old_keys, restored = list(old), {}
        for index, (saved_key, item) in enumerate(items):
            key = self.restore(saved_key, _at(old_keys, index), path)
            restored[key] = self.restore(item, old.get(key, ABSENT), f"{path}[{key!r}]")
        if not isinstance(old, dict):
            return type(old)(restored)  # type: ignore[call-arg]
        old.clear()  # In place, which keeps a defaultdict's factory and others' references.
        old.update(restored)
        return old

    def _sequence(self, kind: Any, items: list[Any], fresh: Any, path: str) -> Any:
        old = list(fresh) if isinstance(fresh, kind) else []
        restored = [self.restore(item, _at(old, i), f"{path}[{i}]") for i, item in enumerate(items)]
        if hasattr(fresh, "_make"):
            return fresh._make(restored)
        if isinstance(fresh, collections.deque):
            return collections.deque(restored, fresh.maxlen)
        return kind(restored)


def _at(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else ABSENT
