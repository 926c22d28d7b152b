"""The values that source code is evaluated to. Numbers, strings and paths stand for themselves."""

from __future__ import annotations

import ast
import enum
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from packaging_tool.base import limits
from packaging_tool.model.python.events import OPAQUE, Event, FlagChoice, Flags, Uncertainty
from packaging_tool.model.python.source.inventory import words_of
from packaging_tool.model.python.source.modules import WILDCARD
from packaging_tool.model.python.source.syntax import Syntax

_DECLARED = re.compile(r"^\s*(?:global|nonlocal) +(.*)", re.MULTILINE)
_IMPORTS = re.compile(r"^\s*(?:from \S+ )?import |import_module|__import__", re.MULTILINE)


class Unknown(enum.Enum):
    """A value that the source does not tell."""

    VALUE = enum.auto()


UNKNOWN = Unknown.VALUE


@dataclass(eq=False)
class Either:
    """One of several values."""

    usual: tuple[Value, ...]
    unusual: tuple[Value, ...] = ()  # only if `variable` is set in the environment
    variable: str = ""


@dataclass(frozen=True)
class External:
    """Something outside the inputs, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Module:
    """One of the inputs' modules."""

    key: str


@dataclass(frozen=True)
class Imported:
    """A name from another module, which is not parsed until the name is used."""

    key: str
    name: str


class Item(NamedTuple):
    """A member of a collection."""

    value: Value
    uncertainty: Uncertainty | None = None  # about whether it is there at all


@dataclass(eq=False)
class Items:
    """A list, tuple or set."""

    members: list[Item]
    is_mutable: bool = True
    is_open: bool = False  # it may have other members too

    @property
    def values(self) -> list[Value]:
        return [member.value for member in self.members]

    @property
    def is_exact(self) -> bool:
        return not self.is_open and not any(member.uncertainty for member in self.members)


Key: TypeAlias = str | int | None
Names: TypeAlias = "dict[Key, Value]"


@dataclass(eq=False)
class Table:
    """A dict."""

    names: Names = field(default_factory=dict)
    is_open: bool = False  # it may have other keys too


@dataclass(eq=False)
class Scope:
    """The variables of a module, a class body or a call."""

    key: str  # of the module whose code runs in it
    parent: Scope | None = None
    names: Names = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)  # declared global or nonlocal
    stars: list[Module | External] = field(default_factory=list)
    owner: Class | None = None  # whose body, or method, runs in it

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self


Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False)
class Function:
    """A function of the inputs, and what became of it."""

    node: Definition
    syntax: Syntax
    scope: Scope
    position: int  # how many events its module had when it was defined
    defaults: dict[str, Value] | None = None  # None until they are evaluated
    kind: str = ""  # the decorator, if it is staticmethod, classmethod or a property
    within: tuple[Value, ...] = ()  # context managers used as decorators
    was_called: bool = False
    has_escaped: bool = False  # to code that was not followed
    possible_events: list[Event] | None = None  # of a call with any arguments

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    @functools.cached_property
    def text(self) -> str:
        return self.syntax.text_of(self.node)

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return words_of(self.text)

    @functools.cached_property
    def has_imports(self) -> bool:
        return "import" in self.text and bool(_IMPORTS.search(self.text))

    @functools.cached_property
    def outer_names(self) -> set[str]:
        """The variables that it declares global or nonlocal."""
        if "global " not in self.text and "nonlocal " not in self.text:
            return set()
        return set().union(*map(words_of, _DECLARED.findall(self.text)))

    @functools.cached_property
    def is_generator(self) -> bool:
        """Whether a call only prepares it to run, which is so of a coroutine too."""
        pending = list(ast.iter_child_nodes(self.node))
        while pending and "yield" in self.text:
            node = pending.pop()
            if isinstance(node, ast.Yield | ast.YieldFrom):
                return True
            if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
                pending += ast.iter_child_nodes(node)
        return isinstance(self.node, ast.AsyncFunctionDef)


@dataclass(eq=False)
class Generator:
    """The body of a generator or a coroutine, ready to run."""

    function: Function
    scope: Scope


@dataclass(eq=False)
class Class:
    """A class of the inputs."""

    name: str
    bases: list[Value]
    names: Names = field(default_factory=dict)


@dataclass(eq=False)
class Instance:
    """An object; without a `kind`, one of the standard library's that is modelled by its names."""

    kind: Class | None = None
    names: Names = field(default_factory=dict)
    is_open: bool = False  # it may have other attributes too


@dataclass(eq=False)
class Super:
    """What `super()` returns."""

    after: Class
    instance: Value


@dataclass(eq=False)
class Partial:
    """A bound method, or `functools.partial`."""

    function: Value
    arguments: Arguments


@dataclass(eq=False)
class Method:
    """A method of a string, a path or a collection."""

    owner: Value
    name: str


@dataclass(frozen=True)
class Arguments:
    """What a call passes."""

    positional: Sequence[Value] = ()
    keywords: dict[str, Value] = field(default_factory=dict)
    has_more: bool = False  # positional ones, from an unknown `*args`
    has_more_keywords: bool = False

    def get(self, position: int, *names: str, default: Value = None) -> Value:
        if position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        return UNKNOWN if self.has_more or self.has_more_keywords else default

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def followed_by(self, later: Arguments) -> Arguments:
        return Arguments(
            [*self.positional, *(() if self.has_more else later.positional)],
            self.keywords | later.keywords,
            self.has_more or later.has_more,
            self.has_more_keywords or later.has_more_keywords,
        )


ANY_ARGUMENTS = Arguments(has_more=True, has_more_keywords=True)

Scalar: TypeAlias = int | str | PurePosixPath | None
Data: TypeAlias = Scalar | Flags | Items | Table
Code: TypeAlias = Function | Generator | Class | Instance | Super | Partial | Method
Value: TypeAlias = Data | Code | External | Module | Imported | Either | Unknown


def items_of(values: Iterable[Value], is_mutable: bool = True) -> Items:
    return Items([Item(value) for value in values], is_mutable)


def is_known(value: Value) -> bool:
    """Whether it is a number, a string, a path or None, with no unknown part."""
    if isinstance(value, str | PurePosixPath):
        return WILDCARD not in str(value)
    return value is None or isinstance(value, int)


def text_of(value: Value) -> str:
    return str(value) if isinstance(value, str | int | PurePosixPath) else WILDCARD


def options_of(value: Value) -> tuple[Value, ...]:
    return (*value.usual, *value.unusual) if isinstance(value, Either) else (value,)


def usual_options(value: Value) -> tuple[Value, ...]:
    return value.usual if isinstance(value, Either) else (value,)


def either(usual: Iterable[Value], unusual: Iterable[Value] = (), variable: str = "") -> Value:
    likely: list[Value] = []
    unlikely = [option for value in unusual for option in options_of(value)]
    for value in usual:
        likely += usual_options(value)
        if isinstance(value, Either):
            unlikely += value.unusual
            variable = variable or value.variable
    likely = _distinct(likely or unlikely)
    unlikely = _distinct(option for option in unlikely if option not in likely)
    if len(likely) == 1 and not unlikely:
        return likely[0]
    return Either(tuple(likely), tuple(unlikely), variable if unlikely else "")


def _distinct(values: Iterable[Value]) -> list[Value]:
    """Past the limit, data gives way to the unknown. Code is kept, as it may still be called."""
    options = list(dict.fromkeys(values))
    if len(options) <= limits.PYTHON_OPTIONS:
        return options
    code = (value for value in options if not isinstance(value, Data | Unknown))
    return [UNKNOWN, *itertools.islice(code, 4 * limits.PYTHON_OPTIONS)]


def lift(operation: Callable[..., Value], *operands: Value) -> Value:
    """Apply `operation` to every combination of the operands' options."""
    choices = [operand for operand in operands if isinstance(operand, Either)]
    if not choices:
        return _bounded(operation(*operands))
    usual, unusual = [], []
    for number, combination in enumerate(itertools.product(*map(options_of, operands))):
        if number == limits.PYTHON_COMBINATIONS:
            usual.append(_bounded(UNKNOWN))
            break
        pairs = zip(combination, operands, strict=True)
        result = _bounded(operation(*combination))
        if all(option in usual_options(operand) for option, operand in pairs):
            usual.append(result)
        else:
            unusual.append(result)
    return either(usual, unusual, max(choice.variable for choice in choices))


def _bounded(value: Value) -> Value:
    if isinstance(value, int):
        return value if value.bit_length() <= 64 else UNKNOWN
    if isinstance(value, str | PurePosixPath) and len(str(value)) > limits.PYTHON_ITEMS:
        return UNKNOWN
    if isinstance(value, Items) and len(value.members) > limits.PYTHON_ITEMS:
        return Items(value.members[: limits.PYTHON_ITEMS], value.is_mutable, is_open=True)
    return value


def truth(value: Value) -> Value:
    """True, False, UNKNOWN, or an `Either` of those."""
    return lift(_truth, value)


def _truth(value: Value) -> Value:
    match value:
        case str():
            return UNKNOWN if value and not value.strip(WILDCARD) else bool(value)
        case None | int():
            return bool(value)
        case Items():
            if any(not member.uncertainty for member in value.members):
                return True
            return False if value.is_exact else UNKNOWN
        case Table():
            return UNKNOWN if value.is_open else bool(value.names)
        case Instance(kind=Class() as kind):
            is_plain = not kind.bases and not kind.names.keys() & {"__bool__", "__len__"}
            return True if is_plain else UNKNOWN
        case Unknown() | External() | Flags() | Imported():
            return UNKNOWN
    return True


def flag_choice(value: Value) -> FlagChoice:
    usual = tuple(map(as_flags, usual_options(value)))
    if isinstance(value, Either):
        return FlagChoice(usual, tuple(map(as_flags, value.unusual)), value.variable)
    return FlagChoice(usual)


def as_flags(value: Value) -> Flags:
    if isinstance(value, Flags):
        return value
    if value is None:  # cffi and ctypes both take it for "no flags"
        return Flags()
    return Flags(add=value) if isinstance(value, int) else Flags(OPAQUE)
