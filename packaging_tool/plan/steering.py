"""Narrow thousands of source files to the few worth parsing.

Text search only ever rules a file out. What a file does is decided from its syntax tree.
"""

import ast
import re
import warnings
from collections.abc import Callable

from .modules import ModuleIndex, parent_of

_LOADER_WORDS = {
    *("setdlopenflags", "CDLL", "PyDLL", "cdll", "pydll", "LibraryLoader", "dlopen", "_dlopen"),
    "ctypeslib",
}
_HINTS = (b"dlopen", b"DLL", b"dll", b"ctypeslib", b"LibraryLoader")


def parse(source: bytes) -> ast.Module | None:
    """None for a file that Python could not import either."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def steering_modules(index: ModuleIndex, tree: Callable[[str], ast.Module | None]) -> set[str]:
    """The modules that may load a library or change `dlopen` flags, or call one that does."""
    texts = {key: index.text(key) for key in index.sources}
    loader_words = _any_word(_LOADER_WORDS)
    pending = {
        key: set(_LOADER_WORDS)
        for key, text in texts.items()
        if any(hint in text for hint in _HINTS) and loader_words.search(text)
    }
    steering: set[str] = set()
    followed: set[tuple[str, str]] = set()
    while pending:
        key, words = pending.popitem()
        module = tree(key)
        if module is None or not (offered := _helpers(module, words)):
            continue
        steering.add(key)
        names = {name for name in offered if name and (key, name) not in followed}
        followed.update((key, name) for name in names)
        if not names:
            continue
        stem, needles = key.rpartition("/")[2].encode(), [name.encode() for name in names]
        for other, text in texts.items():
            near = parent_of(other) == key or other.startswith(f"{key}/")
            if (near or stem in text) and other != key and any(name in text for name in needles):
                pending.setdefault(other, set()).update(names)
    return steering


def _any_word(words: set[str]) -> re.Pattern[bytes]:
    return re.compile(rb"(?:%b)\b" % "|".join(sorted(words)).encode())


def _helpers(module: ast.Module, words: set[str]) -> set[str]:
    """The top-level names through which one of `words` is reached; '' for other statements."""
    uses = [(_bound_names(statement, words), _identifiers(statement)) for statement in module.body]
    helpers: set[str] = set()
    while True:
        wanted = words | helpers
        found = {name for names, used in uses if not used.isdisjoint(wanted) for name in names}
        if found <= helpers:
            return helpers
        helpers |= found


def _identifiers(statement: ast.stmt) -> set[str]:
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.add(node.name)
        elif isinstance(node, ast.Constant) and node.value in _LOADER_WORDS:
            names.add(str(node.value))
    return names


def _bound_names(statement: ast.AST, words: set[str]) -> set[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name() | ast.Attribute()):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda()):
            return {name}
        case ast.ImportFrom(names=aliases):
            names = {alias.asname or alias.name for alias in aliases if alias.name in words}
            return names - _LOADER_WORDS | {""}
        case ast.If() | ast.Try() | ast.ExceptHandler():
            children = ast.iter_child_nodes(statement)
            return {name for child in children for name in _bound_names(child, words)}
    return {""}
