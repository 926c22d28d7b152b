"""Narrow thousands of source files to the few worth parsing.

Text search only ever rules a file out. What a file does is decided from its syntax tree.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .modules import ModuleIndex

_LOADER_WORDS = frozenset(
    {
        *("setdlopenflags", "getdlopenflags", "dlopen", "_dlopen", "ctypeslib"),
        *("CDLL", "PyDLL", "cdll", "pydll"),
    }
)
_HINTS = (b"dlopen", b"ctypes", b"CDLL")
_AT_IMPORT = ""  # in place of a name: a statement that runs when its module is imported


def parse(source: bytes) -> ast.Module | None:
    """None for a file that Python could not import either."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@dataclass
class Steering:
    """The modules that may load a library or change `dlopen` flags, or call one that does."""

    modules: set[str] = field(default_factory=set)
    active: set[str] = field(default_factory=set)  # those that may do so when imported


def find_steering(index: ModuleIndex, tree: Callable[[str], ast.Module | None]) -> Steering:
    texts = {key: index.text(key) for key in index.sources}
    pending = {
        key: set(_LOADER_WORDS)
        for key, text in texts.items()
        if any(hint in text for hint in _HINTS) and _mentions(text, _LOADER_WORDS)
    }
    steering = Steering()
    followed: set[tuple[str, str]] = set()
    while pending:
        key, words = pending.popitem()
        module = tree(key)
        if module is None or not (offered := _helpers(module, texts[key], words)):
            continue
        steering.modules.add(key)
        if _AT_IMPORT in offered:
            steering.active.add(key)
        names = {name for name in offered - {_AT_IMPORT} if (key, name) not in followed}
        followed.update((key, name) for name in names)
        stem = key.rpartition("/")[2].encode()
        for other, text in texts.items() if names else ():
            may_import_it = other.startswith(f"{key}/") or stem in text
            if may_import_it and other != key and _mentions(text, names):
                pending.setdefault(other, set()).update(names)
    return steering


def _mentions(text: bytes, words: Iterable[str]) -> bool:
    present = [word for word in map(str.encode, words) if word in text]
    return any(re.search(rb"%b\b(?<!\w%b)" % (word, word), text) for word in present)


def _helpers(module: ast.Module, text: bytes, words: set[str]) -> set[str]:
    """The top-level names through which one of `words` is reached."""
    lines = text.splitlines()
    statements = []
    for statement in module.body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        statements.append((statement, b"\n".join(lines[first - 1 : statement.end_lineno])))
    helpers: set[str] = set()
    fresh = words
    while fresh:
        found: set[str] = set()
        for statement, source in statements:
            if _mentions(source, fresh):
                found |= _effects(statement, fresh)
        fresh = found - helpers - {_AT_IMPORT}
        helpers |= found
    return helpers


def _uses(node: ast.AST, words: set[str]) -> bool:
    fields = (getattr(one, key, None) for one in ast.walk(node) for key in ("id", "attr", "name"))
    is_getattr = (isinstance(one, ast.Constant) and one.value in words for one in ast.walk(node))
    return not words.isdisjoint(fields) or any(is_getattr)


def _effects(node: ast.AST, words: set[str]) -> set[str]:
    """The names that a statement binds to something that reaches `words`."""
    match node:
        case ast.ImportFrom(names=aliases):
            return {one.asname or one.name for one in aliases if one.name in words} - _LOADER_WORDS
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) if _uses(node, words):
            members = node.body if isinstance(node, ast.ClassDef) else []
            runs_now = [one for one in members if not isinstance(one, ast.FunctionDef)]
            is_active = any(_uses(one, words) for one in (*node.decorator_list, *runs_now))
            return {name, _AT_IMPORT} if is_active else {name}
        case ast.If() | ast.Try() | ast.ExceptHandler():
            return {name for one in ast.iter_child_nodes(node) for name in _effects(one, words)}
        case ast.Assign(targets=[ast.Name(id="__all__")]):
            return set()
        case ast.Assign(targets=[ast.Name(id=name)]) if _uses(node.value, words):
            return {name, _AT_IMPORT}
    return {_AT_IMPORT} if _uses(node, words) else set()
