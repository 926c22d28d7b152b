"""Whether code goes on after an `except` clause has caught a failed load."""

import ast
import re
import sys
from collections.abc import Sequence

from .frame import Frame

_ABOUT_THE_ERROR = re.compile(r"No module named|ModuleNotFoundError|\.name\b")


def goes_on(frame: Frame, handler: Sequence[ast.stmt]) -> bool:
    """Many handlers only raise a better error, or forgive only a module that is not there."""
    for node in handler:
        if isinstance(node, ast.Raise) or _imports_in_vain(frame, node):
            return False
        if isinstance(node, ast.Expr) and last_name(node.value) in ("exit", "_exit"):
            return False
        if not isinstance(node, ast.If):
            continue
        if _ABOUT_THE_ERROR.search(ast.unparse(node.test)):
            return not any(isinstance(inner, ast.Raise) for inner in ast.walk(node))
        if not goes_on(frame, node.body) and not goes_on(frame, node.orelse):
            return False
    return True


def _imports_in_vain(frame: Frame, node: ast.stmt) -> bool:
    """A wrapper's second try, `import _foo`, is for a build folder. Once installed, it fails."""
    match node:
        case ast.Import(names=[ast.alias(name=name)]):
            pass
        case ast.Return(value=ast.Call(args=[ast.Constant(value=str(name))]) as call) if (
            last_name(call) == "import_module"
        ):
            pass
        case _:
            return False
    is_private = name.startswith("_") and name not in sys.stdlib_module_names
    return is_private and frame.program.index.find(name, frame.scope.key) is None


def last_name(node: ast.expr | None) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
