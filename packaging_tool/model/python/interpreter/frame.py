"""Where the evaluation of one module stands: what it did, and what that hangs on."""

from __future__ import annotations

import ast
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, Protocol

from packaging_tool.model.python.events import (
    REFUSED_IMPORT,
    Conditions,
    Event,
    Gap,
    Reason,
    Uncertainty,
)
from packaging_tool.model.python.source.inventory import Inventory
from packaging_tool.model.python.source.modules import ModuleIndex
from packaging_tool.model.python.source.syntax import Syntax

from . import operators
from .values import (
    UNKNOWN,
    Arguments,
    Data,
    Either,
    Function,
    Key,
    Names,
    Scope,
    Value,
    either,
    lift,
    truth,
)

ANY_ERROR = "*"
_BASES = {
    REFUSED_IMPORT: {"ImportError"},
    "ImportError": {"ModuleNotFoundError"},
    "ModuleNotFoundError": {"ImportError"},
    "OSError": {"IOError", "EnvironmentError"},
    "KeyError": {"LookupError"},
    "IndexError": {"LookupError"},
    "FileNotFoundError": {"OSError", "IOError", "EnvironmentError"},
}


class Leaving(enum.Enum):
    """The ways to leave a block early."""

    RETURN = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RAISE = enum.auto()


class Jump(Exception):  # noqa: N818 - control flow of the audited code
    """The audited code surely leaves the current block. A raise has its class's name as value."""

    def __init__(self, kind: Leaving, value: Value = None) -> None:
        self.kind, self.value = kind, value


class OutOfStepsError(Exception):
    """The module's budget is spent."""


class Write(NamedTuple):
    """A variable, attribute or entry, and one value of it."""

    names: Names
    key: Key
    value: Value
    is_bound: bool = True


@dataclass(eq=False)
class Exit:
    """A jump that may have happened, which makes what follows it uncertain."""

    jump: Jump
    scope: Scope
    uncertainty: Uncertainty | None  # of the jump
    rest: Uncertainty | None  # of what follows
    position: int  # in the log of writes
    writes: list[Write] = field(default_factory=list)


class Way(NamedTuple):
    """One alternative of a branch."""

    work: Callable[[], Value]
    uncertainty: Uncertainty | None


class Modules(Protocol):
    """What the interpreter asks of the inputs' other modules. `program.py` has the answers."""

    index: ModuleIndex
    inventory: Inventory
    functions: dict[str, Callable[..., Value]]  # of the standard library
    words: set[str]  # the names that are known to lead to the loader
    defined: dict[str, list[Function]]
    unresolved_names: set[str]  # used on something unknown
    resolving: set[tuple[str, str]]  # the attributes that are being looked up

    def scope(self, key: str) -> Scope | None: ...
    def failures(self, key: str) -> tuple[str, list[str]]: ...
    def is_evaluated(self, key: str) -> bool: ...
    def is_of_interest(self, key: str) -> bool: ...
    def may_consult(self, run: Run, key: str) -> bool: ...
    def may_lead_to_loader(self, function: Function) -> bool: ...
    def may_rebind(self, package: str, name: str) -> bool: ...
    def may_be_changed(self, run: Run, key: str, name: str) -> bool: ...
    def version_info(self) -> Value: ...
    def note_gap(self, gap: Gap) -> None: ...


@dataclass(eq=False)
class Supposition:
    """A run in which one import or load fails, and nothing else does that is not known to."""

    target: str  # a module's key, or a library's location
    error: str  # the class that it raises; empty to let it work, for comparison
    also: Container[str] = ()  # the fallbacks that fail too
    site: str = ""  # where the run has met the target
    raises: dict[str, tuple[str, Conditions]] = field(default_factory=dict)  # uncaught, by site
    asked: set[str] = field(default_factory=set)  # all that the run has imported or loaded


@dataclass(eq=False)
class Run:
    """The import of one module, or one call of a function with any arguments."""

    program: Modules
    key: str
    subject: Function | None = None  # whose call, which may never happen, is being tried
    supposed: Supposition | None = None
    events: list[Event] = field(default_factory=list)
    guards: list[Uncertainty] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    log: list[Write] = field(default_factory=list)  # what each write replaced
    handlers: list[set[str]] = field(default_factory=list)  # what enclosing `try`s catch
    forgiving: list[set[str]] = field(default_factory=list)  # and do not raise again
    handled: list[str] = field(default_factory=list)  # the exceptions whose handlers are running
    risks: list[str] = field(default_factory=list)  # exceptions that may have been raised
    stack: list[Function] = field(default_factory=list)  # the functions being run
    on_yield: list[Callable[[Value], None]] = field(default_factory=list)
    # The current statement cannot bear on the loader, so no other module is parsed for it.
    is_shallow: bool = False
    steps: int = 0
    is_exhausted: bool = False  # the module is reported as too long, so no more calls are followed
    statement_start: int = 0  # `steps` when the current top-level statement began

    @property
    def conditions(self) -> Conditions:
        return (*self.guards, *(exit.rest for exit in self.exits if exit.rest))

    @contextmanager
    def assuming(self, uncertainty: Uncertainty | None) -> Iterator[None]:
        depth = len(self.guards)
        if uncertainty:
            self.guards.append(uncertainty)
        try:
            yield
        finally:
            del self.guards[depth:]

    def store(self, names: Names, key: Key, value: Value) -> None:
        self.log.append(Write(names, key, names.get(key), key in names))
        names[key] = value

    def weaken(self, names: Names, key: Key) -> None:
        """The value may have changed in a way that is not modelled."""
        value = names.get(key, UNKNOWN)
        if isinstance(value, Data) or (isinstance(value, Either) and UNKNOWN not in value.usual):
            self.store(names, key, either([value, UNKNOWN]))

    def undo(self, position: int) -> list[Write]:
        """Take back the writes since `position`, and return their last values."""
        latest: dict[tuple[int, Key], Write] = {}
        for names, key, old, was_bound in reversed(self.log[position:]):
            latest.setdefault((id(names), key), Write(names, key, names.get(key)))
            if was_bound:
                names[key] = old
            else:
                names.pop(key, None)
        del self.log[position:]
        return list(latest.values())

    def survives(self, kind: str) -> bool:
        return any(catches(names, kind) for names in self.forgiving)

    def is_caught(self, kind: str) -> bool:
        return any(catches(names, kind) for names in self.handlers)


def catches(names: set[str], kind: str) -> bool:
    return not names.isdisjoint({kind, *_BASES.get(kind, ()), "Exception", "BaseException"})


@dataclass(eq=False)
class Frame(ABC):
    """The code being evaluated, and its variables."""

    run: Run
    scope: Scope
    syntax: Syntax
    line: int = 0

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> Value: ...

    @abstractmethod
    def call(self, callee: Value, given: Arguments) -> Value: ...

    def inside(self, function: Function, scope: Scope) -> Frame:
        return type(self)(self.run, scope, function.syntax, function.node.lineno)

    @property
    def program(self) -> Modules:
        return self.run.program

    @property
    def site(self) -> str:
        return f"{self.program.index.sources[self.scope.key]}:{self.line}"

    def uncertain(self, reason: Reason = Reason.CONDITION) -> Uncertainty:
        return Uncertainty(reason, self.site)

    def meet(self, targets: Iterable[str]) -> None:
        """Raise if one of these modules or libraries is supposed to fail."""
        supposed = self.run.supposed
        if not supposed:
            return
        for target in targets:
            supposed.asked.add(target)
            if target == supposed.target or (supposed.site and target in supposed.also):
                supposed.site, self.run.is_shallow = supposed.site or self.site, False
                if supposed.error:
                    self.throw(supposed.error)

    def throw(self, kind: str) -> NoReturn:
        self.note_raise(kind)
        raise Jump(Leaving.RAISE, kind)

    def note_raise(self, kind: str, doubt: Uncertainty | None = None) -> None:
        run = self.run
        if run.supposed and run.supposed.site and not run.is_caught(kind):
            conditions = (*run.conditions, doubt) if doubt else run.conditions
            run.supposed.raises.setdefault(self.site, (kind, conditions))

    def fail(self, kind: str) -> None:
        """Raise if the code expects it. If not, our picture is likelier wrong than the wheel."""
        supposed = self.run.supposed
        if supposed and not supposed.error and supposed.site == self.site:
            return  # this line is supposed to work
        if self.run.is_caught(kind):
            raise Jump(Leaving.RAISE, kind)
        self.run.risks.append(kind)

    def may_fail(self, kind: str) -> None:
        """An exception that is about as likely as not."""
        run = self.run
        if run.supposed:
            return
        run.risks.append(kind)
        if run.is_caught(kind):
            doubt = self.uncertain()
            run.exits.append(
                Exit(Jump(Leaving.RAISE, kind), self.scope, doubt, doubt, len(run.log))
            )

    def unknown(self) -> Value:
        """The result of something that is not followed, and so may also raise."""
        self.run.risks.append(ANY_ERROR)
        return UNKNOWN

    def outcomes(self, condition: Value, text: str = "") -> list[tuple[bool, Uncertainty | None]]:
        """Which ways a condition can go. Tests of one `text` are taken to agree."""
        known = truth(condition)
        if isinstance(known, bool):
            return [(known, None)]

        def uncertainty(taken: bool, variable: str = "") -> Uncertainty:
            reason = Reason.VARIABLE if variable else Reason.CONDITION
            identity = f"{self.scope.key} {taken} {text or self.line}"
            return Uncertainty(reason, self.site, variable, identity)

        if isinstance(known, Either) and known.usual in ((True,), (False,)):
            usual = known.usual == (True,)
            return [(usual, None), (not usual, uncertainty(not usual, known.variable))]
        return [(taken, uncertainty(taken)) for taken in (True, False)]

    def fork(self, ways: Sequence[Way]) -> Value:
        """Run each alternative from the same state, then merge their variables and results."""
        run = self.run
        if len(ways) == 1 and not ways[0].uncertainty:
            return ways[0].work()
        start, first_exit = len(run.log), len(run.exits)
        survivors: list[tuple[Uncertainty | None, Value, list[Write]]] = []
        exits: list[Exit] = []
        inner: list[Exit] = []
        for work, uncertainty in ways:
            try:
                with run.assuming(uncertainty):
                    result = work()
            except Jump as jump:
                exits.append(Exit(jump, self.scope, uncertainty, None, start, run.undo(start)))
            else:
                survivors.append((uncertainty, result, run.undo(start)))
            inner += run.exits[first_exit:]
            del run.exits[first_exit:]
        for exit in inner:
            exit.position = start
        run.exits += inner
        if not survivors:
            self._leave(exits)
        self._note_exits(exits, [uncertainty for uncertainty, _, _ in survivors])
        self._merge([(uncertainty, writes) for uncertainty, _, writes in survivors])
        return merged([(value, uncertainty) for uncertainty, value, _ in survivors])

    def _leave(self, exits: list[Exit]) -> None:
        """Every way jumps. The jump that leads least far is taken, and the rest may have been."""
        nearest = [Leaving.CONTINUE, Leaving.BREAK, Leaving.RETURN, Leaving.RAISE]
        taken = min(exits, key=lambda exit: (nearest.index(exit.jump.kind), bool(exit.uncertainty)))
        exits.remove(taken)
        self._note_exits(exits, [taken.uncertainty])
        self._merge([(taken.uncertainty, taken.writes)])
        raise taken.jump

    def _note_exits(self, exits: list[Exit], survivors: list[Uncertainty | None]) -> None:
        rest = None if None in survivors else min(filter(None, survivors), key=_rank)
        for exit in exits:
            kind = exit.jump.value
            if exit.jump.kind is Leaving.RAISE and isinstance(kind, str):
                self.run.risks.append(kind)
                if not self.run.is_caught(kind):
                    continue  # the import fails, so whatever follows runs only if this does not
            exit.rest = rest
            self.run.exits.append(exit)

    def _merge(self, ways: list[tuple[Uncertainty | None, list[Write]]]) -> None:
        tables = [{(id(value.names), value.key): value for value in writes} for _, writes in ways]
        for place, (names, key, _, _) in {
            k: v for value in tables for k, v in value.items()
        }.items():
            values = [
                (table[place].value if place in table else names[key], uncertainty)
                for (uncertainty, _), table in zip(ways, tables, strict=True)
                if place in table or key in names
            ]
            self.run.store(names, key, merged(values))

    def attempt(self, operation: Callable[..., Value], *operands: Value) -> Value:
        """Lift an operation on constants, which may raise here as it would in the audited code."""

        def guarded(*values: Value) -> Value:
            try:
                return operation(*values)
            except operators.FAILURES as error:
                self.may_fail(type(error).__name__)
                return self.unknown()

        return lift(guarded, *operands)

    def finish(self, body: Callable[[], object], cleanup: Callable[[], object]) -> None:
        """`cleanup` runs however `body` is left, so no early exit makes it uncertain."""
        run, start = self.run, len(self.run.exits)
        jump = None
        try:
            body()
        except Jump as leaving:
            jump = leaving
        pending, run.exits[start:] = run.exits[start:], []
        try:
            cleanup()
        finally:
            run.exits += pending
        if jump:
            raise jump

    def absorb(self, start: int, kind: Leaving, caught: set[str] | None = None) -> list[Exit]:
        """End the uncertainty of the jumps that lead here, keeping the values of either way."""
        run = self.run
        absorbed = [
            exit
            for exit in run.exits[start:]
            if exit.jump.kind is kind
            and (catches(caught, str(exit.jump.value)) if caught else exit.scope is self.scope)
        ]
        ended = set(map(id, absorbed))
        run.exits[start:] = [exit for exit in run.exits[start:] if id(exit) not in ended]
        # Exits share the end of the log, and `merged` tells them apart only by their variable.
        read_from: dict[str, int] = {}
        held: dict[tuple[int, Key], tuple[Names, list[tuple[Value, Uncertainty | None]]]] = {}
        for exit in absorbed:
            variable = exit.uncertainty.variable if exit.uncertainty else ""
            end = read_from.get(variable, len(run.log))
            read_from[variable] = min(end, exit.position)
            for names, key, value, is_bound in (*exit.writes, *run.log[exit.position : end]):
                is_over = kind is Leaving.RETURN and names is self.scope.names
                if is_bound and not is_over:
                    current = [(names[key], exit.rest)] if key in names else []
                    _, values = held.setdefault((id(names), key), (names, current))
                    values.append((value, exit.uncertainty))
        for (_, key), (names, values) in held.items():
            run.store(names, key, merged(values))
        return absorbed


def _rank(uncertainty: Uncertainty) -> int:
    return uncertainty.certainty


def merged(alternatives: Sequence[tuple[Value, Uncertainty | None]]) -> Value:
    usual = [value for value, why in alternatives if not why or not why.variable]
    unusual = [(value, why.variable) for value, why in alternatives if why and why.variable]
    return either(usual, [value for value, _ in unusual], unusual[0][1] if unusual else "")
