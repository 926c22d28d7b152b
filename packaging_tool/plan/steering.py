"""Narrow thousands of source files to the few worth parsing.

Text search only ever rules a file out. What a file does is decided from its syntax tree.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .importers import Importers
from .modules import ModuleIndex, top_of

_LOADER_WORDS = frozenset(
    ("setdlopenflags", "getdlopenflags", "dlopen", "_dlopen", "CDLL", "PyDLL", "cdll", "pydll")
)
# Modules between a loader call and the import that leads to it. A helper that can only load
# locally is followed for one: missing its caller leaves a library unloaded, but no mode wrong.
MOST_HOPS = 4
MOST_CALLER_BYTES = 1 << 20  # of a package's source, much of which a common name draws in
_CHOOSES_A_MODE = re.compile(
    rb"setdlopenflags|RTLD_[GD]|(?:DLL|dlopen)\((?:[^()]|\([^()]*\)){0,200},"
    rb"(?!\s*(?:use_|winmode|(?:mode=)?[\w.]*RTLD_LOCAL|\)))"
)
_HINTS = (b"dlopen", b"ctypes", b"CDLL")
_CLASS_NAME = re.compile(r"_*[A-Z][a-z](?!DLL)")
_SMALL_CLASS = 8  # methods
_IMPLICIT_METHODS = ("__init__", "__new__", "__enter__", "__exit__")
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


class _Lead(NamedTuple):
    key: str
    words: set[str]  # the names in it that lead to a loader call
    hops: int  # how many modules further to follow it


def find_steering(index: ModuleIndex, tree: Callable[[str], ast.Module | None]) -> Steering:
    texts = {key: index.text(key) for key in index.sources}
    seeds = [
        _Lead(key, words, MOST_HOPS if _CHOOSES_A_MODE.search(text) else 1)
        for key, text in texts.items()
        if any(hint in text for hint in _HINTS) and _mentions(text, words := _loader_words(text))
    ]
    steering = Steering()
    followed: set[tuple[str, str]] = set()
    importers = Importers(texts)

    def examine(lead: _Lead) -> Iterator[_Lead]:
        key, module = lead.key, tree(lead.key)
        if not module:
            return
        offered = local = _helpers(module, texts[key], lead.words, large_classes=False)
        if lead in seeds and b"class " in texts[key]:
            local = _helpers(module, texts[key], lead.words, large_classes=True)
        steering.modules.update([key] * bool(local))
        steering.active.update([key] * (_AT_IMPORT in local))
        names = {name for name in offered - {_AT_IMPORT} if (key, name) not in followed}
        followed.update((key, name) for name in names)
        for other in importers.of(key) if names and lead.hops else ():
            if _mentions(texts[other], names):
                is_re_export = index.is_package(other) and key.startswith(f"{other}/")
                yield _Lead(other, names, lead.hops - (not is_re_export))

    # Helpers that choose a mode come first, and then small callers, which is what real ones are.
    callers = [caller for seed in seeds for caller in examine(seed)]
    callers.sort(key=lambda lead: (-lead.hops, len(texts[lead.key])))
    spent = Counter[str]()
    for lead in callers:
        if spent[top_of(lead.key)] + len(texts[lead.key]) <= MOST_CALLER_BYTES:
            spent[top_of(lead.key)] += len(texts[lead.key])
            callers += examine(lead)
    return steering


def _loader_words(text: bytes) -> set[str]:
    return {*_LOADER_WORDS, *["load_library"] * (b"ctypeslib" in text)}  # numpy's


def _mentions(text: bytes, words: Iterable[str]) -> bool:
    present = [word for word in map(str.encode, words) if word in text]
    return any(re.search(rb"%b\b(?<!\w%b)" % (word, word), text) for word in present)


def _helpers(module: ast.Module, text: bytes, words: set[str], large_classes: bool) -> set[str]:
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
                found |= _effects(statement, fresh, large_classes)
        fresh = found - helpers - {_AT_IMPORT}
        helpers |= found
    return helpers


def _uses(tree: ast.AST, words: set[str]) -> bool:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word):
                if word in words:
                    return True
            case ast.Constant(value=str(word)) if word in words and word in _LOADER_WORDS:
                return True  # as in getattr(sys, "setdlopenflags")
    return False


def _effects(node: ast.AST, words: set[str], large_classes: bool) -> set[str]:
    """The names that a statement binds to something that reaches `words`."""
    match node:
        case ast.ImportFrom(names=aliases):
            return {one.asname or one.name for one in aliases if one.name in words} - _LOADER_WORDS
        case ast.FunctionDef(name=name) if _uses(node, words):
            is_active = any(_uses(one, words) for one in node.decorator_list)
            return {name, _AT_IMPORT} if is_active else {name}
        case ast.ClassDef(name=name):
            # One method of a large class would make all the class's users count.
            found = {one for member in node.body for one in _effects(member, words, large_classes)}
            is_small = sum(isinstance(one, ast.FunctionDef) for one in node.body) <= _SMALL_CLASS
            inherits = any(_uses(base, words) for base in node.bases)
            is_implicit = inherits or not found.isdisjoint(_IMPLICIT_METHODS)
            counts = is_implicit or (bool(found) and (is_small or large_classes))
            return (found & {_AT_IMPORT}) | ({name} if counts else set())
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]), orelse=[]):
            return set()
        case ast.If() | ast.Try() | ast.ExceptHandler():
            return {
                name
                for one in ast.iter_child_nodes(node)
                for name in _effects(one, words, large_classes)
            }
        case ast.Assign(targets=[ast.Name(id="__all__")]):
            return set()
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if _uses(value, words):
            makers = {"partial", *(word for word in words if _CLASS_NAME.match(word))}
            is_alias = not isinstance(value, ast.Call) or _uses(value.func, makers)
            return {name, _AT_IMPORT} if is_alias else {_AT_IMPORT}
    return {_AT_IMPORT} if _uses(node, words) else set()
