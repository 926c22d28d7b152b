"""Run the bodies of functions and generators."""

import ast
import re
from collections.abc import Callable

from packaging_tool.base import limits
from packaging_tool.model.python.events import Reason, SetFlags, Uncertainty, least_likely

from . import effects
from .frame import Frame, Jump, Leaving, merged
from .values import UNKNOWN, Function, Generator, Item, Items, Scope, Value

_ASSIGNED_ATTRIBUTE = re.compile(r"\.(\w+) *[|+&^]?=(?!=)")


def run_body(caller: Frame, function: Function, scope: Scope) -> Value:
    run, node = caller.run, function.node
    frame = caller.inside(function, scope)
    start = len(run.exits)
    if function is not run.subject:
        function.was_called = True
    results: list[tuple[Value, Uncertainty | None]] = []
    run.stack.append(function)
    try:
        if isinstance(node, ast.Lambda):
            raise Jump(Leaving.RETURN, frame.evaluate(node.body))
        frame.execute(node.body)
        raise Jump(Leaving.RETURN)
    except Jump as jump:
        if jump.kind is Leaving.RETURN:
            results.append((jump.value, least_likely(exit.rest for exit in run.exits[start:])))
        early = frame.absorb(start, Leaving.RETURN)
        results += [(exit.jump.value, exit.uncertainty) for exit in early]
        if jump.kind is Leaving.RAISE:
            if results:
                caller.may_fail(str(jump.value))
            elif run.supposed and run.supposed.site:
                raise
            else:
                caller.fail(str(jump.value))
    finally:
        run.stack.pop()
    return merged(results) if results else UNKNOWN


def lose_track(frame: Frame, function: Function) -> None:
    """The function may run, with any arguments, and not be followed."""
    function.has_escaped = True
    text = function.text
    names = {*function.outer_names, *_ASSIGNED_ATTRIBUTE.findall(text)}
    scope: Scope | None = function.scope
    while scope:
        for name in names:
            frame.run.weaken(scope.names, name)
        scope = scope.parent
    if function.has_imports:
        effects.import_unknown(frame)


def drained(frame: Frame, value: Value) -> Value:
    """A generator's items, as a list. Anything else is left as it is."""
    if not isinstance(value, Generator):
        return value
    run, items, known = frame.run, Items([]), len(frame.run.conditions)
    first_yield: list[int] = []

    def collect(item: Value) -> None:
        first_yield.append(len(run.events))
        items.members.append(Item(item, least_likely(run.conditions[known:])))

    run_generator(frame, value, collect)
    # Its user's code runs at each `yield`, so flags that it sets back afterwards may still hold.
    paused = frame.uncertain(Reason.NOT_FOLLOWED)._replace(condition=f"paused at {frame.site}")
    for position in range(min(first_yield, default=len(run.events)), len(run.events)):
        if isinstance(event := run.events[position], SetFlags):
            run.events[position] = event._replace(conditions=(*event.conditions, paused))
    return items


def on_yield(frame: Frame, value: Value) -> None:
    handlers = frame.run.on_yield
    if handlers:
        handler = handlers.pop()
        try:
            handler(value)
        finally:
            handlers.append(handler)


def run_generator(frame: Frame, generator: Generator, handler: Callable[[Value], None]) -> None:
    if len(frame.run.stack) > limits.PYTHON_CALL_DEPTH:
        lose_track(frame, generator.function)
        handler(UNKNOWN)
        return
    frame.run.on_yield.append(handler)
    try:
        run_body(frame, generator.function, generator.scope)
    finally:
        frame.run.on_yield.pop()
