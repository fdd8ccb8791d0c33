"""Finds the hyperparameters that a submission's text reads, also where a short run never gets."""

import ast
from pathlib import Path

# The place of `hyperparameters` among the arguments of the functions that are called by position.
POSITIONS = {"init_optimizer_state": 3, "data_selection": 5}
BY_KEYWORD = ("update_params", "prepare_for_eval")
NAMEDTUPLE_MEMBERS = {"count", "index"}


def required_hyperparameters(path: Path) -> dict[str, int]:
    """Returns each name with a line that reads it. One that `hasattr` asks about is optional.

    It follows the value from the API's functions into the file's own, and no further.
    """
    tree = ast.parse(path.read_bytes())
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    todo = [(name, "hyperparameters") for name in BY_KEYWORD if name in functions]
    for name in POSITIONS.keys() & functions.keys():
        todo += [(name, each) for each in _parameters(functions[name])[POSITIONS[name] :][:1]]
    found: dict[str, int] = {}
    for name, variable in todo:  # It grows.
        nodes = list(ast.walk(functions[name]))
        if any(_is(node, variable) and isinstance(node.ctx, ast.Store) for node in nodes):  # type: ignore[attr-defined]
            continue  # Self-tuning entries put constants of their own in its place.
        for node in nodes:
            if isinstance(node, ast.Attribute) and _is(node.value, variable):
                found.setdefault(node.attr, node.lineno)
            elif isinstance(node, ast.Call) and (callee := functions.get(ast.unparse(node.func))):
                todo += {(callee.name, each) for each in _given(node, callee, variable)} - set(todo)
    optional = _probed(tree) | NAMEDTUPLE_MEMBERS
    return {name: line for name, line in found.items() if name not in optional and name[0] != "_"}


def _is(node: ast.AST, variable: str) -> bool:
    return isinstance(node, ast.Name) and node.id == variable


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args)]


def _given(call: ast.Call, callee: ast.FunctionDef, variable: str) -> list[str]:
    """Returns the callee's parameters to which the call passes the variable."""
    pairs = [*zip(_parameters(callee), call.args, strict=False)]
    pairs += [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
    return [name for name, value in pairs if _is(value, variable)]


def _probed(tree: ast.AST) -> set[object]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    probes = (call.args[1:2] for call in calls if ast.unparse(call.func) in ("hasattr", "getattr"))
    return {name.value for names in probes for name in names if isinstance(name, ast.Constant)}
