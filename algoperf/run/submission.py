"""Finds a submission's file, tells its framework, imports it and checks its functions."""

import ast
import dataclasses
import functools
import inspect
import numbers
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from algoperf import backend, spec
from algoperf.errors import InputError, unknown
from algoperf.run import compatibility, imports
from algoperf.run.algorithms import Algorithm, shipped_algorithms
from algoperf.workload.registry import get_definition

SEARCH_SPACE = "tuning_search_space.json"
# The parts of imported names that give a submission's framework away.
FRAMEWORK_MODULES = {
    "jax": {"jax", "flax", "optax", "jax_backend", "jax_sharding_utils"},
    "pytorch": {"torch", "pytorch", "torch_backend", "pytorch_utils"},
}
BY_POSITION = ("get_batch_size", "init_optimizer_state", "data_selection")
BY_KEYWORD = ("update_params", "prepare_for_eval")


class NoBatchSizeError(InputError):
    """The submission does not know the workload."""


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
        if (path / "submission.py").is_file():
            path /= "submission.py"
    if not path.is_file() or path.suffix != ".py":
        if name_or_path.isidentifier() and not path.exists():
            raise unknown("algorithm", name_or_path, [*shipped, "or the path of a .py file"])
        problem = (
            "is neither a .py file nor a folder with submission.py"
            if path.exists()
            else "does not exist"
        )
        raise InputError(f"--submission_path {name_or_path} {problem}.")
    framework = _framework(path, framework)
    backend.require(framework)
    algorithm = next((each for each in shipped.values() if each.folder == path.parent.parent), None)
    return Source(path, framework, algorithm)


def _syntax(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(path.read_bytes(), path.name)))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None


def _imported_words(path: Path) -> set[str]:
    """Returns the parts of all names that the file imports."""
    nodes = _syntax(path)
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [node.name for node in nodes if isinstance(node, ast.alias)]
    return {part for name in names for part in name.split(".")}


def _framework(path: Path, asked: str | None) -> str:
    parts = _imported_words(path)
    if not asked and not any(modules & parts for modules in FRAMEWORK_MODULES.values()):
        siblings = [path.with_name(f"{part}.py") for part in parts]  # It may only pass them on.
        parts = parts.union(*(_imported_words(file) for file in siblings if file.is_file()))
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
    path, words = source.path, _imported_words(source.path)
    nodes = _syntax(path)
    has_pmap = "pmap" in words or any(getattr(node, "attr", None) == "pmap" for node in nodes)
    if "jax" in words and any(getattr(node, "arg", None) in ("a_min", "a_max") for node in nodes):
        compatibility.restore_clip_keywords()
    if is_v05 := compatibility.V05_PACKAGE in words:
        compatibility.alias_v05_package(source.framework)
    try:
        module = imports.import_file(path)
    except Exception as error:
        if has_pmap:
            raise compatibility.pmap_error(path, error) from None
        raise InputError(f"importing {path} failed:\n{_own_frames(error)}") from None
    compatibility.fit_shampoo_group(module)
    functions: dict[str, Any] = {
        field.name: getattr(module, field.name, None) for field in dataclasses.fields(Submission)
    }
    for name in (*BY_POSITION, *BY_KEYWORD):
        if functions[name] is not None or name != "prepare_for_eval":
            _check_signature(path, name, functions[name])
    if is_v05:
        init = functions["init_optimizer_state"]
        functions["init_optimizer_state"] = compatibility.with_v05_dropout(init)
    for name in ("init_optimizer_state", "update_params") if has_pmap else ():
        functions[name] = compatibility.explaining_pmap(functions[name], path)
    return Submission(**functions)


def _own_frames(error: Exception) -> str:
    """Formats an error without the harness's part of the stack."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith((__file__, imports.__file__, "<frozen"))]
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
            message = f"{name}({workload!r}) failed:\n{_own_frames(error)}"
            raise NoBatchSizeError(message) from None
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < 1:
            raise InputError(
                f"{source.path}: {name}({workload!r}) gave {size!r}. A batch size must be a "
                "positive integer."
            )
        return int(size)

    for_evaluation = ask("get_eval_batch_size") if submission.get_eval_batch_size else None
    devices = len(backend.load_backend(source.framework).devices())
    return ask("get_batch_size"), for_evaluation, devices
