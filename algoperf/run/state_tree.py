"""Turns nested training state into JSON and arrays, and back. No pickle: loading runs no code.

Only data is saved. Classes and functions come from the state of a freshly initialised trial,
which is walked alongside.
"""

import collections
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.backend import Backend

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, collections.deque)}
ABSENT: Any = object()


class MismatchError(Exception):
    """The saved state has something that the fresh one cannot take."""


def _has_state_dict(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


class Flattener:
    def __init__(self, backend: Backend) -> None:
        self.arrays: list[np.ndarray] = []
        self._backend = backend
        self._seen: dict[int, Any] = {}  # Holds on to each object, so that no id is used twice.

    def flatten(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._seen and not isinstance(value, tuple):
            return {"kind": "same", "id": id(value)}
        self._seen[id(value)] = value
        return {"id": id(value), **self._node(value)}

    def _node(self, value: Any) -> dict[str, Any]:
        if self._backend.is_tensor(value):
            data, details = self._backend.export_tensor(value)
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
        if callable(value) or isinstance(value, spec.Workload | types.ModuleType):
            return {"kind": "code"}
        if getattr(value, "__dict__", None):
            return {"kind": "object", "state": self.flatten(dict(vars(value)))}
        # Such as a dtype, which a fresh trial has too, or an open file, which it has not.
        return {"kind": "opaque", "repr": repr(value)}

    def _add(self, array: np.ndarray) -> str:
        self.arrays.append(array)
        return f"arr_{len(self.arrays) - 1}"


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
                data = self._arrays[node["array"]]
                return self._backend.import_tensor(data, node["details"], fresh, self._claimed)
            case "array":
                return self._arrays[node["array"]]
            case "scalar":
                return self._arrays[node["array"]][()]
            case "mapping":
                return self._mapping(node["items"], fresh, path)
            case kind if kind in SEQUENCES:
                return self._sequence(SEQUENCES[kind], node["items"], fresh, path)
            case "state_dict" if _has_state_dict(fresh):
                fresh.load_state_dict(self.restore(node["state"], fresh.state_dict(), path))
                return fresh
            case "object" if hasattr(fresh, "__dict__"):
                vars(fresh).update(self.restore(node["state"], dict(vars(fresh)), path))
                return fresh
            case "code" if fresh is not ABSENT and fresh is not None:
                return fresh
            case "opaque" if node["repr"] == repr(fresh):
                return fresh
        raise MismatchError(f"{path} cannot be rebuilt from what init_optimizer_state returns")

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
