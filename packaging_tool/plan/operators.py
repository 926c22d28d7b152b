"""Operators, and the methods of strings, paths and collections, on partly known values."""

import ast
import operator
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from .events import Flags
from .modules import WILDCARD, ModuleIndex
from .values import UNKNOWN, External, Value, as_flags, either, is_plain, text_of

_ARITHMETIC: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda left, right: left << min(right, 65),
}
_COMPARISONS: dict[type, Callable[[Value, Value], Value]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_STRING_METHODS = {
    *("startswith", "endswith", "lower", "upper", "strip", "lstrip", "rstrip", "replace"),
    *("split", "rsplit", "partition", "rpartition", "removeprefix", "removesuffix", "find"),
}
_PATH_METHODS = {"joinpath", "with_name", "with_suffix", "as_posix"}
_WIDE_FIELD = re.compile(r"\d{3}|\*|\{[^}]*[.\[{]")  # could allocate, or reach into an object
ENVIRON = External("os.environ")


def binary(kind: type, left: Value, right: Value) -> Value:
    if isinstance(left, str) and kind is ast.Mod:
        items = right if isinstance(right, tuple) else (right,)
        return UNKNOWN if _WIDE_FIELD.search(left) else left % tuple(map(_printable, items))
    if kind is ast.Div and (isinstance(left, PurePosixPath) or isinstance(right, str)):
        return PurePosixPath(text_of(left), text_of(right))
    if kind is ast.Add and (isinstance(left, str) or isinstance(right, str)):
        return text_of(left) + text_of(right)
    if kind is ast.Add and isinstance(left, list | tuple) and not isinstance(left, Flags):
        return [*left, *(right if isinstance(right, list | tuple) else [UNKNOWN])]
    if isinstance(left, int) and isinstance(right, int):
        return _ARITHMETIC[kind](left, right)
    if isinstance(left, int):
        left, right = right, left
    if isinstance(right, int):
        flags = as_flags(left)
        if kind is ast.BitOr or (kind is ast.Add and isinstance(left, Flags)):
            return flags._replace(add=flags.add | right)
        if kind is ast.BitAnd:
            return flags._replace(keep=flags.keep & right, add=flags.add & right)
    return UNKNOWN


def unary(kind: type, value: Value) -> Value:
    if not isinstance(value, int):
        return UNKNOWN
    results: dict[type, int] = {ast.Not: not value, ast.Invert: -value - 1, ast.USub: -value}
    return results[kind]


def compare(kind: type, left: Value, right: Value) -> Value:
    if right == ENVIRON and kind in (ast.In, ast.NotIn):
        return either([kind is ast.NotIn, kind is ast.In], settled=True)
    if isinstance(right, dict) and kind in (ast.In, ast.NotIn):
        right = list(right)
    if is_plain(left) and is_plain(right):
        return _COMPARISONS[kind](left, right)
    if right is None and left is not UNKNOWN and left != WILDCARD:
        return UNKNOWN if isinstance(left, External) else kind in (ast.IsNot, ast.NotEq)
    return UNKNOWN


def subscript(owner: Value, key: Value) -> Value:
    if isinstance(owner, dict) and not is_plain(key):
        return either(owner.values())
    known = isinstance(owner, list | tuple | dict) and not isinstance(owner, Flags)
    return owner[key] if known or is_plain(owner) else UNKNOWN


def call_method(index: ModuleIndex, name: str, owner: Value, *args: Value) -> Value:
    if isinstance(owner, str):
        return _string_method(name, owner, args)
    if isinstance(owner, PurePosixPath):
        return _path_method(index, name, owner, args)
    if isinstance(owner, dict) and name == "get":
        default = args[1] if len(args) > 1 else None
        return owner.get(args[0], default) if is_plain(args[0]) else UNKNOWN
    if isinstance(owner, dict) and name in ("items", "keys", "values"):
        return list(getattr(owner, name)())
    if name in ("append", "insert", "pop") or (name == "extend" and len(owner) < 1000):
        return getattr(owner, name)(*args)
    return UNKNOWN


def format_string(template: str, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    if _WIDE_FIELD.search(template):
        return UNKNOWN
    named = {name: _printable(value) for name, value in keywords.items()}
    return template.format(*map(_printable, args), **named)


def _printable(value: Value) -> int | str:
    return value if isinstance(value, int) else text_of(value)


def _string_method(name: str, text: str, args: tuple[Value, ...]) -> Value:
    if name == "join":
        return text.join(map(text_of, args[0]))
    if name in ("encode", "decode"):
        return text
    if name in _STRING_METHODS and is_plain(args):
        result = getattr(text, name)(*args)
        return UNKNOWN if WILDCARD in text and isinstance(result, int) else result
    return UNKNOWN


def _path_method(
    index: ModuleIndex, name: str, path: PurePosixPath, args: tuple[Value, ...]
) -> Value:
    if name in _PATH_METHODS:
        return getattr(path, name)(*map(text_of, args))
    if name in ("resolve", "absolute", "expanduser"):
        return PurePosixPath(posixpath.normpath(path))
    if name in ("exists", "is_file", "is_dir"):
        return exists(index, path)
    if name in ("glob", "rglob", "iterdir"):
        pattern = ("**" if name == "rglob" else "") + (text_of(args[0]) if args else "*")
        return [PurePosixPath(found) for found in index.glob(f"{path}/{pattern}")]
    return UNKNOWN


def exists(index: ModuleIndex, path: Value) -> Value:
    found = index.exists(text_of(path))
    return UNKNOWN if found is None else found
