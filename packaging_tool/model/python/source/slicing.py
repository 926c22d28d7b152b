"""Which top-level statements of a module can bear on its calls of the loader."""

import ast
import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from .inventory import words_of
from .syntax import Syntax

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def bearing_on(syntax: Syntax, words: Container[str]) -> set[ast.stmt]:
    """Those that mention one of `words`, and those that bind or change what these use."""
    return _slicer(syntax).bearing_on(words)


class _Slicer:
    """The names that each of a module's statements uses and provides."""

    def __init__(self, syntax: Syntax) -> None:
        self._top_of = {part: top for top in syntax.tree.body for part in _parts(top)}
        self._uses = {part: words_of(_text(syntax, part)) for part in self._top_of}
        self._defines = {
            part: {getattr(node, "name", "") for node in (top, part)} - {""}
            for part, top in self._top_of.items()
        }
        self._users = defaultdict[str, list[ast.stmt]](list)
        self._providers = defaultdict[str, list[ast.stmt]](list)
        variables = {name for part in self._top_of for name in _variables(part)}
        for part, names in self._uses.items():
            for name in names:
                self._users[name].append(part)
            provided = self._defines[part] if isinstance(part, _DEFINITIONS) else names & variables
            for name in provided:
                self._providers[name].append(part)

    def bearing_on(self, words: Container[str]) -> set[ast.stmt]:
        mentioned = [name for name in self._users if name in words]
        calling = _reached(mentioned, dict(self._users), self._defines)
        used = [name for part in calling for name in self._uses[part]]
        needed = _reached(used, dict(self._providers), self._uses)
        return {node for part in calling | needed for node in (part, self._top_of[part])}


_slicer = functools.lru_cache(maxsize=16)(_Slicer)  # a module is asked about several times in a row


def _reached(
    names: list[str], parts: dict[str, list[ast.stmt]], leads_to: Mapping[ast.stmt, Iterable[str]]
) -> set[ast.stmt]:
    """The `parts` under these names, and under the names that each of those leads to."""
    found: set[ast.stmt] = set()
    while names:
        for part in parts.pop(names.pop(), ()):
            if part not in found:
                found.add(part)
                names += leads_to[part]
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
    if not isinstance(statement, _DEFINITIONS):
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr
