"""Finds a submission's file, tells its framework, imports it and checks its functions."""

import ast
import dataclasses
import functools
import importlib.util
import inspect
import numbers
import sys
import traceback
import types
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from algoperf import backend, spec
from algoperf.errors import InputError, unknown
from algoperf.run.algorithms import Algorithm, shipped_algorithms
from algoperf.workload.registry import get_definition

SEARCH_SPACE = "tuning_search_space.json"
# The parts of imported names that give a submission's framework away.
FRAMEWORK_MODULES = {
    "jax": {"jax", "flax", "optax", "jax_backend", "jax_sharding_utils"},
    "pytorch": {"torch", "torch_backend", "pytorch_utils"},
}
BY_POSITION = ("get_batch_size", "init_optimizer_state", "data_selection")
BY_KEYWORD = ("update_params", "prepare_for_eval")


@dataclasses.dataclass(frozen=True)
class Source:
    """A submission that has not been imported yet."""

    path: Path
    framework: str
    algorithm: Algorithm | None  # If it is a shipped one.

    @property
    def name(self) -> str:
        return self.algorithm.folder.name if self.algorithm else str(self.path)

    def search_space(self) -> Path:
        path = (self.algorithm.folder if self.algorithm else self.path.parent) / SEARCH_SPACE
        if not path.is_file():
            raise InputError(
                f"{self.path} has no {SEARCH_SPACE} beside it. Pass --tuning_search_space, or "
                "--tuning_ruleset=self if it takes no hyperparameters."
            )
        return path


@dataclasses.dataclass(frozen=True)
class Submission:
    get_batch_size: Callable[[str], int]
    init_optimizer_state: spec.InitOptimizerFn
    data_selection: spec.DataSelectionFn
    update_params: spec.UpdateParamsFn
    prepare_for_eval: spec.PrepareForEvalFn | None
    get_eval_batch_size: Callable[[str], int] | None

    @functools.cached_property
    def takes_train_state(self) -> bool:
        return "train_state" in inspect.signature(self.update_params).parameters


def find_source(name_or_path: str, framework: str | None) -> Source:
    shipped = shipped_algorithms()
    if name_or_path in shipped:
        path = shipped[name_or_path].submission(framework or backend.default_framework())
    else:
        path = Path(name_or_path).expanduser().resolve()
    if not path.is_file() or path.suffix != ".py":
        if name_or_path.isidentifier() and not path.exists():
            raise unknown("algorithm", name_or_path, [*shipped, "or the path of a .py file"])
        problem = "is not a .py file" if path.exists() else "does not exist"
        raise InputError(f"--submission_path {name_or_path} {problem}.")
    framework = _framework(path, framework)
    backend.require(framework)
    algorithm = next((each for each in shipped.values() if each.folder == path.parent.parent), None)
    return Source(path, framework, algorithm)


def _framework(path: Path, asked: str | None) -> str:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [node.name for node in nodes if isinstance(node, ast.alias)]
    parts = {part for name in names for part in name.split(".")}
    found = [framework for framework, modules in FRAMEWORK_MODULES.items() if modules & parts]
    if asked and found and asked not in found:
        raise InputError(
            f"{path} is written for {found[0]}, but --framework is {asked}. Leave the flag out."
        )
    if not asked and len(found) > 1:
        raise InputError(f"{path} imports both frameworks. Pass --framework jax or pytorch.")
    return asked or (found[0] if found else backend.default_framework())


@functools.cache
def load(source: Source) -> Submission:
    backend.load_backend(source.framework)  # `random_utils` goes by it, also at import time.
    try:
        module = _import(source.path)
    except Exception as error:
        raise InputError(f"importing {source.path} failed:\n{_own_frames(error)}") from None
    functions: dict[str, Any] = {
        field.name: getattr(module, field.name, None) for field in dataclasses.fields(Submission)
    }
    for name in (*BY_POSITION, *BY_KEYWORD):
        if functions[name] is not None or name != "prepare_for_eval":
            _check_signature(source.path, name, functions[name])
    return Submission(**functions)


def _import(path: Path) -> types.ModuleType:
    """Makes each folder above the file a package, so that relative imports work at any path."""
    name = "algoperf_submissions"
    for folder in reversed(path.parents):
        name += f".f{zlib.crc32(bytes(folder)):x}" if folder.name else ""
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(folder)]
    # Siblings are also imported by their bare names, or from the folder that the run starts in.
    sys.path[:] = [str(path.parent), *sys.path, str(Path.cwd())]
    found = importlib.util.spec_from_file_location(f"{name}.{path.stem.replace('.', '_')}", path)
    assert found and found.loader
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _own_frames(error: Exception) -> str:
    """Formats an error without the harness's part of the stack."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename != __file__ and not f.filename.startswith("<frozen")]
    return "".join(traceback.format_list(own) + traceback.format_exception_only(error)).rstrip()


def _check_signature(path: Path, name: str, function: Any) -> None:
    names = [n for n in inspect.signature(getattr(spec, name)).parameters if n != "train_state"]
    expected = f"{name}({', '.join(names)})"
    if not callable(function):
        raise InputError(f"{path} has no function {name}. Define {expected}.")
    signature = inspect.signature(function)
    if name == "update_params" and "train_state" in signature.parameters:
        names.append("train_state")
    try:
        signature.bind(*names) if name in BY_POSITION else signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"{path}: {name} cannot be called as {expected}: {error}.") from None


def batch_sizes(source: Source, workload: str) -> tuple[int, int | None, int]:
    """Returns the submission's batch sizes for training and evaluation, and the device count."""
    submission = load(source)

    def ask(name: str) -> int:
        function = getattr(submission, name)
        try:
            try:
                size = function(workload)
            except ValueError:  # Submissions need not know the variants.
                size = function(get_definition(workload).base)
        except Exception as error:
            raise InputError(f"{name}({workload!r}) failed:\n{_own_frames(error)}") from None
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < 1:
            raise InputError(
                f"{source.path}: {name}({workload!r}) gave {size!r}. A batch size must be a "
                "positive integer."
            )
        return int(size)

    for_evaluation = ask("get_eval_batch_size") if submission.get_eval_batch_size else None
    devices = len(backend.load_backend(source.framework).devices())
    return ask("get_batch_size"), for_evaluation, devices
