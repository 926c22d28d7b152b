"""Parse a module of any Python 3."""

import ast
import importlib.util
import warnings

_FAILURES = (SyntaxError, ValueError, RecursionError, MemoryError)


class UnreadableError(Exception):
    """No Python that we know of could run this source."""


class Syntax:
    """One module's tree and its text."""

    def __init__(self, source: str | bytes) -> None:
        try:
            text = source if isinstance(source, str) else importlib.util.decode_source(source)
            self.tree = _parse(text)
        except _FAILURES as error:
            raise UnreadableError from error
        self._lines = text.split("\n")

    def text_of(self, node: ast.stmt | ast.expr) -> str:
        """Without a function's docstring, whose examples call nothing."""
        start, end = node.lineno - 1, node.end_lineno
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node, clean=False):
            docstring, *code = node.body
            if docstring.lineno > node.lineno:
                body = self._lines[code[0].lineno - 1 : end] if code else []
                return "\n".join(self._lines[start : docstring.lineno - 1] + body)
        return "\n".join(self._lines[start:end])


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except SyntaxError:
            from .dialects import translated

            return ast.parse(translated(text))
