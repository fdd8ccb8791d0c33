"""JSON files from users, with errors that name the file and the field."""

import json
from pathlib import Path
from typing import Any

from algoperf.errors import InputError

KINDS = {str: "text", float: "a number", int: "a whole number", bool: "true or false"}
KINDS |= {dict: "an object", list: "a list"}


class Document:
    """A JSON object. `where` says in messages which one it is."""

    def __init__(self, content: Any, where: str | Path) -> None:
        if not isinstance(content, dict):
            raise InputError(f"{where} must be a JSON object.")
        self.content: dict[str, Any] = content
        self.where = where

    @classmethod
    def parse(cls, text: str | bytes, where: str | Path) -> "Document":
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not valid JSON: {error}.") from None
        return cls(content, where)

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls.parse(path.read_bytes(), path)

    def get(self, name: str, kind: type) -> Any:
        """Returns None for a field that is absent or null."""
        value = self.content.get(name)
        if value is None or (is_number(value) if kind is float else type(value) is kind):
            return value
        raise InputError(f"{self.where}: {name!r} must be {KINDS[kind]}, not {value!r:.80}.")

    def require(self, name: str, kind: type) -> Any:
        if (value := self.get(name, kind)) is None:
            raise InputError(f"{self.where} needs {name!r}, as {KINDS[kind]}.")
        return value


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300
