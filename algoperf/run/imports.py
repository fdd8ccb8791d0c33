"""Imports a submission from any path, with its siblings under whatever names it gives them.

Published submissions name their own files relatively, by bare names, from a repository's root, and
through prefixes that fitted only their authors' folders; one uses three of these for the same file.
So a submission's files get an `__import__` of their own, which loads each file once, whatever
it is called. Other code sees nothing of this.
"""

import builtins
import importlib
import importlib.machinery
import importlib.util
import sys
import types
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

PACKAGE = "algoperf_submissions"
_homes: list[Path] = []  # The folders of the submissions that this process has imported.


def import_file(path: Path) -> types.ModuleType:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _homes.append(path.parent)
    # For `importlib.import_module`, and for imports from the folder that the run starts in.
    sys.path[:] = [str(path.parent), *sys.path, str(Path.cwd())]
    name = f"{_package(path.parent)}.{path.stem.replace('.', '_')}"
    found = importlib.util.spec_from_file_location(name, path, loader=_Loader(name, str(path)))
    assert found and found.loader
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _package(folder: Path) -> str:
    """Makes the folder and each one above it a package, so that relative imports work."""
    name = PACKAGE
    for each in [*reversed(folder.parents), folder]:
        name += f".f{zlib.crc32(bytes(each)):x}" if each.name else ""
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(each)]
    return name


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if not name.startswith(f"{PACKAGE}."):
            return None
        found = importlib.machinery.PathFinder.find_spec(name, path)
        if found and isinstance(found.loader, importlib.machinery.SourceFileLoader):
            found.loader = _Loader(name, found.loader.path)
        return found


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _Importer(Path(self.path))}
        super().exec_module(module)


class _Importer:
    """The `__import__` of one file."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._home = next((home for home in reversed(_homes) if home in file.parents), file.parent)
        self._prefixes: dict[str, types.ModuleType] = {}

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        parts = name.split(".")
        if level == 0 and self._is_sibling(parts):
            return self._import(self._home, parts, 0, fromlist)
        try:
            return builtins.__import__(name, globals, locals, fromlist, level)
        except ModuleNotFoundError as error:
            is_this_import = level == 0 and f"{name}.".startswith(f"{error.name}.")
            if not is_this_import or (place := next(self._places(parts), None)) is None:
                raise
        return self._import(place[0], parts, place[1], fromlist)

    def _is_sibling(self, parts: list[str]) -> bool:
        """As for a script, a file beside the submission comes before an installed package."""
        if parts[0] in sys.modules or parts[0] in sys.stdlib_module_names:
            return False
        path = self._home.joinpath(*parts)
        files = {path.with_suffix(".py"), path / "__init__.py"} - {self._file}
        return any(file.is_file() for file in files)

    def _places(self, parts: list[str]) -> Iterator[tuple[Path, int]]:
        """Yields the folders in which the name exists, less so many of its first parts."""
        for dropped in range(len(parts)):
            rest = parts[dropped:]
            for root in self._file.parents:
                path = root.joinpath(*rest)
                if path.with_suffix(".py") == self._file:
                    continue
                if len(rest) > 1:
                    is_meant = True
                elif dropped:  # A missing package's `utils` must not become the submission's.
                    is_near = path == self._home or root.is_relative_to(self._home)
                    is_meant = is_near and (path == self._home or parts[0].startswith("submission"))
                else:
                    is_meant = root.is_relative_to(self._home)
                if is_meant and (path.is_dir() or path.with_suffix(".py").is_file()):
                    yield root, dropped

    def _import(self, root: Path, parts: list[str], dropped: int, fromlist: Any) -> Any:
        def module(end: int, names: Any = ()) -> types.ModuleType:
            path = root.joinpath(*parts[dropped:end])
            base = self._home if path.is_relative_to(self._home) else root
            name = ".".join([_package(base), *path.relative_to(base).parts])
            return builtins.__import__(name, fromlist=names or ["__name__"])

        last = module(len(parts), fromlist)
        if fromlist:
            return last
        # `import a.b.c` binds `a`, and the code then walks down its attributes.
        for end in reversed(range(1, len(parts))):
            if end > dropped and root.joinpath(*parts[dropped:end]).is_relative_to(self._home):
                last = module(end)
            else:
                prefix = ".".join(parts[:end])
                parent = self._prefixes.setdefault(prefix, types.ModuleType(prefix))
                setattr(parent, parts[end], last)
                last = parent
        return last
