"""The values that source code is evaluated to. Plain Python values stand for themselves."""

import ast
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from .events import OPAQUE, FlagChoice, Flags
from .modules import WILDCARD

MOST_ITEMS = 4096  # in one string or collection; longer ones become unknown
_MOST_OPTIONS = 8

Value = Any
UNKNOWN: Value = object()


@dataclass(eq=False)
class Either:
    options: tuple[Value, ...]
    settled: bool  # the first option holds unless an environment variable is set


@dataclass(frozen=True)
class External:
    """Something outside the inputs, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Module:
    key: str


@dataclass(frozen=True)
class Imported:
    """A name from another module, which is not parsed until the name is used."""

    key: str
    name: str


@dataclass(eq=False)
class Scope:
    key: str  # of the module whose code runs in it
    parent: "Scope | None" = None
    names: dict[str, Value] = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)  # declared global or nonlocal
    stars: list[Module | External] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    kind: str = ""  # the decorator, if it is staticmethod, classmethod or property
    within: tuple[Value, ...] = ()  # context managers used as decorators


@dataclass(eq=False)
class Generator:
    """A generator function's body, ready to run."""

    body: list[ast.stmt]
    scope: Scope


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    scope: Scope


@dataclass(eq=False)
class Instance:
    kind: Class | None = None
    names: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Partial:
    """A bound method, or `functools.partial`."""

    function: Value
    args: tuple[Value, ...]
    keywords: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Method:
    """A method of a plain value."""

    owner: Value
    name: str


def is_plain(value: Value, depth: int = 2) -> bool:
    if isinstance(value, Flags):
        return False
    if isinstance(value, list | tuple):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    if isinstance(value, str | PurePosixPath):
        return WILDCARD not in str(value)
    return value is None or isinstance(value, int)


def bounded(value: Value) -> Value:
    if isinstance(value, int):
        return value if value.bit_length() <= 64 else UNKNOWN
    sized = str(value) if isinstance(value, PurePosixPath) else value
    return UNKNOWN if isinstance(sized, str | list | tuple) and len(sized) > MOST_ITEMS else value


def text_of(value: Value) -> str:
    return str(value) if isinstance(value, str | int | PurePosixPath) else WILDCARD


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Either) else (value,)


def either(values: Iterable[Value], settled: bool = False) -> Value:
    values = list(values)
    options: list[Value] = []
    for option in itertools.chain.from_iterable(map(options_of, values)):
        comparable = is_plain(option) or isinstance(option, Flags | External | Module | Imported)
        if not any(option is seen or (comparable and option == seen) for seen in options):
            options.append(option)
    if len(options) == 1:
        return options[0]
    if not options or len(options) > _MOST_OPTIONS:
        return UNKNOWN
    return Either(tuple(options), settled and getattr(values[0], "settled", True))


def lift(operation: Callable[..., Value], *args: Value) -> Value:
    """Apply `operation` to every combination of the arguments' options."""
    choices = [arg for arg in args if isinstance(arg, Either)]
    if len(choices) > 3:
        return UNKNOWN
    results = []
    for combination in itertools.product(*map(options_of, args)):
        try:
            results.append(bounded(operation(*combination)))
        except (TypeError, ValueError, LookupError, AttributeError, NotImplementedError):
            results.append(UNKNOWN)  # as the audited code would fail, or beyond what is modelled
    return either(results, all(choice.settled for choice in choices)) if choices else results[0]


def truth(value: Value) -> Value:
    """True, False, UNKNOWN, or an `Either` of those."""
    return lift(_truth, value)


def _truth(value: Value) -> Value:
    if value is UNKNOWN or value == WILDCARD or isinstance(value, External | Flags | Generator):
        return UNKNOWN
    return bool(value)


def flag_choice(value: Value) -> FlagChoice:
    options = tuple(map(as_flags, options_of(value)))
    return FlagChoice(options, isinstance(value, Either) and value.settled)


def as_flags(value: Value) -> Flags:
    if isinstance(value, Flags):
        return value
    return Flags(None, 0, value) if isinstance(value, int) else Flags(OPAQUE)
