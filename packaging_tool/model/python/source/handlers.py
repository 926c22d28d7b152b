"""What an `except` clause does at first sight. `importers.py` follows it to the end."""

import ast
from collections.abc import Sequence


def goes_on(handler: Sequence[ast.stmt]) -> bool:
    """False if it plainly raises a better error, or ends the process."""
    return not any(isinstance(node, ast.Raise) or is_an_exit(node) for node in handler)


def is_an_exit(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and last_name(node.value) in ("exit", "_exit")


def last_name(node: ast.expr | None) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
