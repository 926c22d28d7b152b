"""Which top-level statements of a module can bear on its calls of the loader."""

import ast
import re
from collections.abc import Iterator

from .inventory import computes_a_name
from .syntax import Syntax

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def bearing_on(syntax: Syntax, words: set[str]) -> set[ast.stmt]:
    """Those that mention one of `words`, and those that bind or change what these use."""
    parts = [(top, part) for top in syntax.tree.body for part in _parts(top)]
    texts = {part: _text(syntax, part) for _, part in parts}
    uses = {part: set(_IDENTIFIER.findall(text)) for part, text in texts.items()}
    computing = {part for part, text in texts.items() if computes_a_name(text)}
    helpers, found = set(words), set[ast.stmt]()
    needed: set[str] = set()
    variables = {name for _, part in parts for name in _variables(part)}
    size = -1
    while size < len(found):
        size = len(found)
        for top, part in parts:
            is_definition = isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
            names = {getattr(one, "name", "") for one in (top, part)} - {""}
            if not helpers.isdisjoint(uses[part]) or part in computing:
                helpers |= names
            elif needed.isdisjoint(names if is_definition else uses[part] & variables):
                continue
            found.update((top, part))
            needed |= uses[part]
    return found


def _parts(statement: ast.stmt) -> list[ast.stmt]:
    """One method of a large class should not draw in all that the others use."""
    return [statement, *statement.body] if isinstance(statement, ast.ClassDef) else [statement]


def _text(syntax: Syntax, statement: ast.stmt) -> str:
    if isinstance(statement, ast.ClassDef):
        return " ".join(map(syntax.text_of, (*statement.bases, *statement.decorator_list)))
    decorators = getattr(statement, "decorator_list", ())
    return " ".join(map(syntax.text_of, (statement, *decorators)))


def _variables(statement: ast.stmt) -> Iterator[str]:
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id
