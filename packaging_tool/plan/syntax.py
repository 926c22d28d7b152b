"""Parse a module. Most of any package is function bodies, so those wait until they are called."""

import ast
import functools
import importlib.util
import re
import warnings

# A `def`, and the lines that are indented below it, blank or comments.
_FUNCTION = re.compile(r"^( *)def (\w+)\(.*\n(?:(?:\1[ \t)].*|[ \t]*(?:#.*)?)\n)*", re.MULTILINE)
_END_OF_SIGNATURE = re.compile(r"\)(?: *->.*)?:\n +r?\Z")
_WORTH_DEFERRING = 300  # characters
_FAILURES = (SyntaxError, ValueError, RecursionError, MemoryError)


class UnreadableError(Exception):
    """No Python that we know of could run this source."""


class Syntax:
    """One module's outline, and the text of the functions that the outline leaves out."""

    def __init__(self, text: str, defers: bool = True) -> None:
        self.text = text
        self._deferred: dict[int, str] = {}
        self._codes: dict[int, str] = {}
        self._bodies: dict[int, ast.FunctionDef] = {}
        try:
            self.tree = _parse(self._outline() if defers else text)
        except _FAILURES:
            self._deferred.clear()
            self.tree = _parse_any_dialect(text)

    @classmethod
    def of_file(cls, source: bytes) -> "Syntax":
        try:
            return cls(importlib.util.decode_source(source))
        except _FAILURES as error:
            raise UnreadableError from error

    def _outline(self) -> str:
        text, parts, done, line = self.text, [], 0, 1
        for match in _FUNCTION.finditer(text):
            code = match[0]
            leaves_a_string = code.count('"""') % 2 or code.count("'''") % 2
            if len(code) >= _WORTH_DEFERRING and not leaves_a_string:
                line += text.count("\n", done, match.start())
                self._deferred[line] = code
                length = code.count("\n")
                parts += [
                    text[done : match.start()],
                    f"{match[1]}def {match[2]}():0",
                    "\n" * length,
                ]
                done, line = match.end(), line + length
        return "".join([*parts, text[done:]])

    def is_deferred(self, node: ast.stmt | ast.expr) -> bool:
        return isinstance(node, ast.FunctionDef) and node.lineno in self._deferred

    def whole(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """The function with its parameters and its body."""
        if not self.is_deferred(node):
            return node
        if node.lineno not in self._bodies:
            code = self._deferred[node.lineno]
            padding = "\n" * (node.lineno - 1)
            if code.startswith(" "):
                padding = "if 1:" + padding
            nodes = ast.walk(_parse_any_dialect(padding + code))
            self._bodies[node.lineno] = next(n for n in nodes if isinstance(n, ast.FunctionDef))
        return self._bodies[node.lineno]

    def text_of(self, node: ast.stmt | ast.expr) -> str:
        """Without a long function's docstring, whose examples call nothing."""
        if not self.is_deferred(node):
            return "\n".join(self._lines[node.lineno - 1 : node.end_lineno])
        if node.lineno not in self._codes:
            self._codes[node.lineno] = _without_docstring(self._deferred[node.lineno])
        return self._codes[node.lineno]

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")


def _without_docstring(function: str) -> str:
    head, _, rest = function.partition('"""')
    if not _END_OF_SIGNATURE.search(head[-200:]):
        return function
    body = rest.partition('"""')[2]
    return head + body if body.startswith("\n") else function


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _parse_any_dialect(text: str) -> ast.Module:
    try:
        try:
            return _parse(text)
        except SyntaxError:
            from .dialects import translated

            return _parse(translated(text))
    except _FAILURES as error:
        raise UnreadableError from error
