"""What an `except` clause does at first sight. `importers.py` follows it to the end."""

import ast
from collections.abc import Sequence


def goes_on(handler: Sequence[ast.stmt]) -> bool:
    """False if it plainly raises a better error, or ends the process."""
    ends = any(isinstance(node, ast.Raise) or is_an_exit(node) for node in handler)
    return not ends and not raise_for_a_refusal(handler)


def raise_for_a_refusal(handler: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The bare `raise` of a handler that forgives only a module which is not there at all."""
    nodes = [node for statement in handler for node in ast.walk(statement)]
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    if not any("No module named" in text for text in texts if isinstance(text, str)):
        return []
    return [node for node in nodes if isinstance(node, ast.Raise) and not node.exc]


def is_an_exit(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and last_name(node.value) in ("exit", "_exit")


def last_name(node: ast.expr | None) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
