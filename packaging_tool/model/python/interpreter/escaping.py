"""Values that reach code which is not followed, which may call them or change them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from packaging_tool.base import limits
from packaging_tool.model.python.events import Reason, Uncertainty, least_likely

from . import stdlib
from .bodies import drained, lose_track
from .frame import Frame, Jump, OutOfStepsError, Way
from .values import (
    ANY_ARGUMENTS,
    UNKNOWN,
    Class,
    Either,
    External,
    Function,
    Generator,
    Instance,
    Item,
    Items,
    Method,
    Partial,
    Table,
    Value,
)


def escape(frame: Frame, *values: Value) -> None:
    """Code that is not followed has these values: it may call them, or change them."""
    run, pending, seen = frame.run, list(values), set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | None) or id(value) in seen:
            continue
        seen.add(id(value))
        if len(seen) > limits.PYTHON_ESCAPING_VALUES:
            run.is_exhausted = True
            raise OutOfStepsError
        match value:
            case Either():
                pending += [*value.usual, *value.unusual]
            case Items():
                pending += value.values
                if value.is_mutable and not value.is_open:
                    doubt = frame.uncertain()
                    value.members = [Item(option, why or doubt) for option, why in value.members]
                    value.is_open = True
            case Table() | Instance():
                # The functions among a module's variables are reached by name, if at all.
                is_namespace = "__name__" in value.names
                pending += () if is_namespace else value.names.values()
                value.is_open = True
                for key in list(value.names):
                    if not str(key).startswith("__"):
                        run.weaken(value.names, key)
                if is_namespace:
                    frame.program.unresolved_names.update(map(str, value.names))
                if isinstance(value, Instance):
                    pending.append(value.kind)
            case Class():
                pending += [base for base in value.bases if isinstance(base, Class)]
                for member in value.names.values():
                    if isinstance(member, Function):
                        member.has_escaped = True
                if any(map(stdlib.is_loader, value.bases)):
                    _possibly(frame, partial(frame.call, value, ANY_ARGUMENTS))
            case Method(owner=Items() | Table()):
                pending.append(value.owner)
            case Generator():
                _possibly(frame, partial(iterate, frame, value))
            case Function() | Partial() | External():
                function: Value = value
                while isinstance(function, Partial):
                    pending += function.arguments.values
                    function = function.function
                if isinstance(function, Function | External):
                    _escape_callable(frame, value, function)
                else:
                    pending.append(function)


def _escape_callable(frame: Frame, value: Value, function: Function | External) -> None:
    """`value` is the function itself, or has some of its arguments bound."""
    if isinstance(function, External):
        if stdlib.may_load(function.name):
            _possibly(frame, partial(frame.call, value, ANY_ARGUMENTS))
        return
    if not function.has_escaped and _is_worth_trying(frame, function):
        function.has_escaped = True
        _possibly(frame, partial(frame.call, value, ANY_ARGUMENTS))
    lose_track(frame, function)


def _is_worth_trying(frame: Frame, function: Function) -> bool:
    program = frame.program
    if not function.name or function.scope.parent:  # it may close over what leads there
        return program.is_of_interest(function.scope.key) and not frame.run.is_shallow
    return program.may_lead_to_loader(function)


def _possibly(frame: Frame, work: Callable[[], object]) -> None:
    def attempt() -> Value:
        with suppress(Jump):
            work()
        return None

    doubt = frame.uncertain(Reason.NOT_FOLLOWED)
    frame.fork([Way(attempt, doubt), Way(lambda: None, doubt)])


def iterate(frame: Frame, value: Value) -> list[Item]:
    """An unknown rest is one uncertain, unknown item."""
    rest = [Item(UNKNOWN, frame.uncertain())]
    match value:
        case Generator():
            return iterate(frame, drained(frame, value))
        case Either():
            doubt = frame.uncertain() if len(value.usual) > 1 else None
            rare = Uncertainty(Reason.VARIABLE, frame.site, value.variable)
            options = [
                *((option, doubt) for option in value.usual),
                *((x, rare) for x in value.unusual),
            ]
            items = [
                Item(item.value, least_likely([why, item.uncertainty]))
                for option, why in options
                for item in iterate(frame, option)
            ]
            return items[: limits.PYTHON_ITERATIONS] + (
                rest if len(items) > limits.PYTHON_ITERATIONS else []
            )
        case Table():
            doubt = frame.uncertain() if value.is_open else None
            return iterate(
                frame, Items([Item(key, doubt) for key in value.names], is_open=value.is_open)
            )
        case Items():
            if len(value.members) > limits.PYTHON_ITERATIONS:
                escape(frame, *value.values[limits.PYTHON_ITERATIONS :])
                return value.members[: limits.PYTHON_ITERATIONS] + rest
            return value.members + (rest if value.is_open else [])
    escape(frame, value)
    frame.unknown()
    return rest
