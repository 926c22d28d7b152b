"""Follow calls and context managers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from packaging_tool.base import limits
from packaging_tool.model.python.events import Reason, Uncertainty

from . import externals, objects, operators
from .bodies import drained, lose_track, run_body, run_generator
from .escaping import escape
from .frame import ANY_ERROR, Frame, Jump, Way
from .values import (
    UNKNOWN,
    Arguments,
    Class,
    Definition,
    Either,
    External,
    Function,
    Generator,
    Instance,
    Items,
    Method,
    Partial,
    Scope,
    Table,
    Value,
    either,
    items_of,
)

_QUICK_LOOK = 100  # expressions for one statement, in code that is not known to call the loader


def define(frame: Frame, node: Definition) -> Function:
    program, run = frame.program, frame.run
    position = len(run.events) if run.key == frame.scope.key and not run.subject else 0
    function = Function(node, frame.syntax, frame.scope, position)
    program.defined.setdefault(frame.scope.key, []).append(function)
    if not run.is_shallow:
        _defaults(frame, function)
    return function


def _defaults(frame: Frame, function: Function) -> dict[str, Value]:
    if function.defaults is None:
        function.defaults = {}
        signature = function.node.args
        positional = [*signature.posonlyargs, *signature.args]
        nodes = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        outer = frame.inside(function, function.scope)
        for parameter, node in nodes:
            if node:
                function.defaults[parameter.arg] = outer.evaluate(node)
    return function.defaults


def call(frame: Frame, callee: Value, given: Arguments) -> Value:
    match callee:
        case Function():
            return call_function(frame, callee, given)
        case Partial():
            return call(frame, callee.function, callee.arguments.followed_by(given))
        case Class():
            return _instantiate(frame, callee, given)
        case Instance(kind=Class()):
            return call(frame, objects.attribute(frame, callee, "__call__"), given)
        case Method():
            return _call_method(frame, callee, given)
        case External():
            return externals.call(frame, callee.name, given)
        case Either():
            doubt = frame.uncertain() if len(callee.usual) > 1 else None
            rare = Uncertainty(Reason.VARIABLE, frame.site, callee.variable)
            ways = [Way(partial(call, frame, value, given), doubt) for value in callee.usual]
            ways += [Way(partial(call, frame, value, given), rare) for value in callee.unusual]
            return frame.fork(ways)
    return externals.call_unknown(frame, given)


def _call_method(frame: Frame, method: Method, given: Arguments) -> Value:
    owner, name = method.owner, method.name
    operation: Callable[..., Value]
    if isinstance(owner, Items | Table):
        return objects.collection_method(frame, owner, name, given)
    if isinstance(owner, PurePosixPath):
        operation = partial(operators.path_method, frame.program.index, owner, name)
    elif name == "format":
        operation = partial(operators.format_string, str(owner), given.keywords)
    else:
        operation = partial(operators.string_method, str(owner), name)
    values = [drained(frame, value) for value in given.positional]
    result = frame.attempt(operation, *values)
    return externals.call_unknown(frame, given) if result is UNKNOWN else result


def _instantiate(frame: Frame, kind: Class, given: Arguments) -> Value:
    ancestors = list(objects.ancestors(kind))
    instance = Instance(kind)
    initialiser = objects.attribute(frame, instance, "__init__")
    if initialiser is UNKNOWN:  # as in a dataclass, whose fields are its arguments
        escape(frame, *given.values)
        if given.values or given.has_more:
            for name, default in objects.class_variables(kind):
                if not isinstance(default, Function):
                    instance.names[name] = either([default, UNKNOWN])
    else:
        call(frame, initialiser, given)
    if any(isinstance(value, Class) and "__new__" in value.names for value in ancestors):
        return either([instance, UNKNOWN])
    return instance


def call_function(frame: Frame, function: Function, given: Arguments) -> Value:
    if not _is_worth_following(frame, function):
        if frame.run.handled and "raise" in function.text:
            frame.note_raise(ANY_ERROR, frame.uncertain())
        lose_track(frame, function)
        escape(frame, *given.values)
        return frame.unknown()
    if frame.run.subject and _is_as_tried(function, given):
        for event in function.possible_events or ():
            conditions = (*frame.run.conditions, *event.conditions)
            frame.run.events.append(event._replace(conditions=conditions))
        lose_track(frame, function)
        return frame.unknown()
    outer = function.scope
    in_class = outer.owner and outer.names is outer.owner.names
    scope = Scope(outer.key, outer.parent if in_class else outer, owner=outer.owner)
    scope.names.update(_parameters(frame, function, given))
    if function.is_generator:
        return Generator(function, scope)
    results: list[Value] = []

    def inside(managers: tuple[Value, ...], _: Value = None) -> None:
        if managers:
            enter(frame, managers[-1], partial(inside, managers[:-1]))
        else:
            results.append(run_body(frame, function, scope))

    inside(function.within)
    return either(results or [UNKNOWN])


def _is_as_tried(function: Function, given: Arguments) -> bool:
    """Whether a call would only repeat what trying the function with any arguments found."""
    if not function.possible_events or "yield" in function.text:
        return False
    return all(value is UNKNOWN or isinstance(value, Instance) for value in given.values)


def _is_worth_following(frame: Frame, function: Function) -> bool:
    run, program = frame.run, frame.program
    spent = run.steps - run.statement_start
    is_too_deep = len(run.stack) > limits.PYTHON_CALL_DEPTH or run.stack.count(function) > 1
    if is_too_deep or run.is_exhausted:
        return False
    if program.is_of_interest(run.key) and program.may_lead_to_loader(function):
        return spent < limits.PYTHON_STATEMENT_STEPS
    if run.is_shallow:
        return spent < _QUICK_LOOK * 10 and function.has_imports
    if program.is_of_interest(run.key) or run.supposed:
        return spent < _QUICK_LOOK * 10
    # Anything else can only compute a condition, or import something.
    return spent < _QUICK_LOOK or (spent < _QUICK_LOOK * 10 and function.has_imports)


def _parameters(frame: Frame, function: Function, given: Arguments) -> dict[str, Value]:
    signature, defaults = function.node.args, _defaults(frame, function)
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    values = {}
    for position, name in enumerate(positional):
        values[name] = given.get(position, name, default=defaults.get(name, UNKNOWN))
    for name in (parameter.arg for parameter in signature.kwonlyargs):
        default = UNKNOWN if given.has_more_keywords else defaults.get(name, UNKNOWN)
        values[name] = given.keywords.get(name, default)
    if given.has_more:  # the default is still one of the values that it may have
        for name in (
            defaults.keys() - given.keywords.keys() - {*positional[: len(given.positional)]}
        ):
            values[name] = either([defaults[name], UNKNOWN])
    rest = {name: value for name, value in given.keywords.items() if name not in values}
    if signature.vararg:
        extra = items_of(given.positional[len(positional) :], is_mutable=False)
        extra.is_open = given.has_more
        values[signature.vararg.arg] = extra
    if signature.kwarg:
        values[signature.kwarg.arg] = Table(dict(rest.items()), given.has_more_keywords)
    return values


def enter(frame: Frame, manager: Value, body: Callable[[Value], None]) -> None:
    """Run `body` inside a context manager."""
    if isinstance(manager, Generator):
        _enter_generator(frame, manager, body)
    elif isinstance(manager, Instance) and manager.kind:
        value = call(frame, objects.attribute(frame, manager, "__enter__"), Arguments())
        leave = objects.attribute(frame, manager, "__exit__")
        nothing = Arguments([None, None, None])
        frame.finish(partial(body, value), partial(call, frame, leave, nothing))
    elif isinstance(manager, Instance):
        unwind = partial(externals.unwind_stack, frame, manager)
        frame.finish(partial(body, manager), unwind)
    else:
        if isinstance(manager, Either):
            escape(frame, manager)
        body(manager)


def _enter_generator(frame: Frame, manager: Generator, body: Callable[[Value], None]) -> None:
    run = frame.run
    conditions, exits, jumps = run.conditions, [], []
    has_surely_run = False

    def inside(value: Value) -> None:
        nonlocal has_surely_run
        if has_surely_run:
            return
        has_surely_run, start = run.conditions == conditions, len(run.exits)
        try:
            body(value)
        except Jump as jump:
            jumps.append(jump)  # leaves the `with`, not the generator
        exits.extend(run.exits[start:])
        del run.exits[start:]

    run_generator(frame, manager, inside)
    inside(UNKNOWN)
    run.exits += exits
    if jumps:
        raise jumps[-1]
