"""Operators, and the methods of strings and paths, on partly known values."""

import ast
import operator
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from packaging_tool.base import limits
from packaging_tool.model.python.events import Flags
from packaging_tool.model.python.source.modules import WILDCARD, ModuleIndex

from .values import (
    UNKNOWN,
    Code,
    Item,
    Items,
    Module,
    Table,
    Value,
    as_flags,
    either,
    is_known,
    items_of,
    text_of,
)

# What evaluating constants can raise, as it would in the audited code.
FAILURES = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, MemoryError)

_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda left, right: left << min(right, 65),
}
_ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRING_METHODS = {
    *("startswith", "endswith", "lower", "upper", "strip", "lstrip", "rstrip", "replace"),
    *("split", "rsplit", "partition", "rpartition", "removeprefix", "removesuffix", "find"),
}
_PATH_METHODS = {"joinpath", "with_name", "with_suffix", "as_posix"}
_WIDE_FIELD = re.compile(r"\d{3}|\*|\{[^}]*[.\[{]")  # could allocate, or reach into an object


def binary(kind: type, left: Value, right: Value) -> Value:
    if isinstance(left, str) and kind is ast.Mod:
        return _percent_format(left, right)
    if kind is ast.Div and (isinstance(left, PurePosixPath) or isinstance(right, str)):
        return PurePosixPath(text_of(left), text_of(right))
    if kind is ast.Add and (isinstance(left, str) or isinstance(right, str)):
        return text_of(left) + text_of(right)
    if kind is ast.Add and (isinstance(left, Items) or isinstance(right, Items)):
        sides = [
            value if isinstance(value, Items) else Items([], is_open=True)
            for value in (left, right)
        ]
        is_open = any(side.is_open for side in sides)
        return Items(sides[0].members + sides[1].members, sides[0].is_mutable, is_open)
    if isinstance(left, int) and isinstance(right, int):
        return _ARITHMETIC[kind](left, right) if kind in _ARITHMETIC else UNKNOWN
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
    return results.get(kind, value)


def compare(kind: type, left: Value, right: Value) -> Value:
    if kind is ast.NotIn:
        return unary(ast.Not, contains(right, left))
    if kind is ast.In:
        return contains(right, left)
    if is_known(left) and is_known(right):
        return _ORDERS[kind](left, right)
    if isinstance(left, Items) and isinstance(right, Items) and left.is_exact and right.is_exact:
        return _compare_sequences(kind, left.values, right.values)
    is_something = isinstance(left, Code | Module | Items | Table | PurePosixPath | str)
    if right is None and is_something and left != WILDCARD:
        return kind in (ast.IsNot, ast.NotEq)
    return UNKNOWN


def _compare_sequences(kind: type, left: list[Value], right: list[Value]) -> Value:
    for value, other in zip(left, right, strict=False):
        if not is_known(value) or not is_known(other):
            return UNKNOWN
        if value != other:
            return _ORDERS[kind](value, other)
    return _ORDERS[kind](len(left), len(right))


def contains(container: Value, item: Value) -> Value:
    if isinstance(container, Table):
        container = Items([Item(key) for key in container.names], is_open=container.is_open)
    if isinstance(container, str) and isinstance(item, str) and is_known(item):
        return True if item in container else (False if is_known(container) else UNKNOWN)
    if not isinstance(container, Items) or not is_known(item):
        return UNKNOWN
    if Item(item) in container.members:
        return True
    return False if container.is_exact and all(map(is_known, container.values)) else UNKNOWN


def element(items: Items, position: Value) -> Value:
    if isinstance(position, int) and items.is_exact:
        return items.values[position]
    if position == 0 and not items.is_open:  # the first of those that are there
        members = items.members
        last = next((n for n, value in enumerate(members) if not value.uncertainty), len(members))
        return either(items.values[: last + 1])
    return either([*items.values, *([UNKNOWN] if items.is_open or not items.members else [])])


def part(owner: Value, *bounds: Value) -> Value:
    """A slice."""
    numbers = [bound for bound in bounds if isinstance(bound, int | None)]
    is_told = len(numbers) == len(bounds)
    if isinstance(owner, Items) and owner.is_exact and is_told:
        return Items(owner.members[slice(*numbers)], owner.is_mutable)
    if isinstance(owner, Items):
        return Items(list(owner.members), is_open=True)
    if isinstance(owner, str) and is_known(owner) and is_told:
        return owner[slice(*numbers)]
    return UNKNOWN


def format_string(template: str, keywords: dict[str, Value], *arguments: Value) -> Value:
    if _WIDE_FIELD.search(template):
        return UNKNOWN
    named = {name: _printable(value) for name, value in keywords.items()}
    return template.format(*map(_printable, arguments), **named)


def _percent_format(template: str, right: Value) -> Value:
    if _WIDE_FIELD.search(template) or isinstance(right, Table):
        return UNKNOWN
    return template % tuple(map(_printable, right.values if isinstance(right, Items) else [right]))


def _printable(value: Value) -> int | str:
    return value if isinstance(value, int) else text_of(value)


def string_method(text: str, name: str, *arguments: Value) -> Value:
    if name == "join":
        (parts,) = arguments
        if not isinstance(parts, Items) or not parts.is_exact:
            return UNKNOWN
        texts = list(map(text_of, parts.values))
        is_short = sum(len(piece) + len(text) for piece in texts) <= limits.PYTHON_ITEMS
        return text.join(texts) if is_short else UNKNOWN
    if name in ("encode", "decode"):
        return text
    groups = [value.values if isinstance(value, Items) else [value] for value in arguments]
    values = [value for group in groups for value in group]
    if name not in _STRING_METHODS or not all(map(is_known, values)):
        return UNKNOWN
    if name == "replace" and len(text) * len(text_of(values[-1])) > limits.PYTHON_ITEMS << 4:
        return UNKNOWN
    plain = (tuple(value.values) if isinstance(value, Items) else value for value in arguments)
    result: str | int | list[str] | tuple[str, ...] = getattr(text, name)(*plain)
    if isinstance(result, list | tuple):
        return items_of(result)
    return UNKNOWN if WILDCARD in text and isinstance(result, int) else result


def path_attribute(path: PurePosixPath, name: str) -> Value | None:
    if name == "parents":
        return items_of(path.parents) if is_known(path) else UNKNOWN
    if name not in ("parent", "name", "stem", "suffix"):
        return None
    if str(path) == WILDCARD:
        return path if name == "parent" else WILDCARD
    value: Value = getattr(path, name)
    return value


def path_method(index: ModuleIndex, path: PurePosixPath, name: str, *arguments: Value) -> Value:
    if name in _PATH_METHODS:
        result: Value = getattr(path, name)(*map(text_of, arguments))
        return result
    if name in ("resolve", "absolute", "expanduser"):
        return PurePosixPath(posixpath.normpath(path))
    if name in ("exists", "is_file", "is_dir"):
        return exists(index, path)
    if name in ("glob", "rglob", "iterdir"):
        pattern = ("**" if name == "rglob" else "") + (text_of(arguments[0]) if arguments else "*")
        return listing(index, f"{path}/{pattern}", PurePosixPath)
    return UNKNOWN


def listing(index: ModuleIndex, pattern: str, shown: Callable[[str], Value]) -> Items:
    """Only ELF files are known, so a pattern that others may match leaves the list open."""
    found = items_of(map(shown, index.glob(pattern)))
    found.is_open = ".so" not in pattern.rpartition("/")[2] or not is_known(pattern)
    return found


def exists(index: ModuleIndex, path: Value) -> Value:
    found = index.exists(text_of(path))
    return UNKNOWN if found is None else found
