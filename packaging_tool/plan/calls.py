"""Follow calls, generators and context managers. What is not followed may do anything."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from . import effects, expressions, externals, objects, operators, statements
from .events import Reason, SetFlags, Uncertainty, least_likely
from .run import Frame, Jump, Leaving, Way, merged
from .values import (
    ANY_ARGUMENTS,
    UNKNOWN,
    Arguments,
    Class,
    Definition,
    Either,
    External,
    Function,
    Generator,
    Instance,
    Item,
    Items,
    Method,
    Partial,
    Scope,
    Table,
    Value,
    either,
    items_of,
)

MOST_CALL_DEPTH = 12
MOST_ITERATIONS = 256
_QUICK_LOOK = 100  # expressions for one statement, in code that is not known to call the loader
_DECLARED = re.compile(r"^\s*(?:global|nonlocal) +(.*)", re.MULTILINE)
_ASSIGNED_ATTRIBUTE = re.compile(r"\.(\w+) *[|+&^]?=(?!=)")
_IMPORTS = re.compile(r"^\s*(?:from \S+ )?import |import_module|__import__", re.MULTILINE)


def define(frame: Frame, node: Definition) -> Function:
    program, run = frame.program, frame.run
    position = len(run.events) if run.key == frame.scope.key and not run.subject else 0
    function = Function(node, frame.syntax, frame.scope, position)
    program.defined.setdefault(frame.scope.key, []).append(function)
    if not frame.syntax.is_deferred(node):
        _defaults(frame, function)
    return function


def _whole(function: Function) -> Definition:
    node = function.outline
    return function.syntax.whole(node) if isinstance(node, ast.FunctionDef) else node


def _defaults(frame: Frame, function: Function) -> dict[str, Value]:
    if function.defaults is None:
        function.defaults = {}
        signature = _whole(function).args
        positional = [*signature.posonlyargs, *signature.args]
        nodes = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        outer = Frame(frame.run, function.scope, function.syntax, function.outline.lineno)
        for parameter, node in nodes:
            if node:
                function.defaults[parameter.arg] = expressions.evaluate(outer, node)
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
            ways = [Way(partial(call, frame, one, given), doubt) for one in callee.usual]
            ways += [Way(partial(call, frame, one, given), rare) for one in callee.unusual]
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
    result = expressions.attempt(frame, operation, *values)
    return externals.call_unknown(frame, given) if result is UNKNOWN else result


def _instantiate(frame: Frame, kind: Class, given: Arguments) -> Value:
    ancestors = list(objects.ancestors(kind))
    instance = Instance(kind)
    initialiser = objects.attribute(frame, instance, "__init__")
    if initialiser is UNKNOWN:  # as in a dataclass, whose fields are its arguments
        escape(frame, *given.values)
        for ancestor in ancestors if given.values or given.has_more else ():
            for name, default in ancestor.names.items() if isinstance(ancestor, Class) else ():
                if not isinstance(default, Function):
                    instance.names[name] = either([default, UNKNOWN])
    else:
        call(frame, initialiser, given)
    if any(isinstance(one, Class) and "__new__" in one.names for one in ancestors):
        return either([instance, UNKNOWN])
    return instance


def call_function(frame: Frame, function: Function, given: Arguments) -> Value:
    if not _is_worth_following(frame, function):
        _lose_track(frame, function)
        escape(frame, *given.values)
        return frame.unknown()
    if frame.run.subject and _is_as_tried(function, given):
        for event in function.possible_events or ():
            conditions = (*frame.run.conditions, *event.conditions)
            frame.run.events.append(event._replace(conditions=conditions))
        _lose_track(frame, function)
        return frame.unknown()
    node, outer = _whole(function), function.scope
    in_class = outer.owner and outer.names is outer.owner.names
    scope = Scope(outer.key, outer.parent if in_class else outer, owner=outer.owner)
    scope.names.update(_parameters(frame, function, given))
    if isinstance(node, ast.AsyncFunctionDef) or frame.program.has_yield(node):
        return Generator(function, scope)
    results: list[Value] = []

    def inside(managers: tuple[Value, ...], _: Value = None) -> None:
        if managers:
            enter(frame, managers[-1], partial(inside, managers[:-1]))
        else:
            results.append(_run_body(frame, function, scope))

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
    if len(run.stack) > MOST_CALL_DEPTH or run.stack.count(function) > 1:
        return False
    if program.is_of_interest(run.key) and program.may_lead_to_loader(function):
        return spent < _QUICK_LOOK * 30
    if run.is_shallow:
        return spent < _QUICK_LOOK * 10 and _imports(function)
    if program.is_of_interest(run.key):
        return spent < _QUICK_LOOK * 10
    # Anything else can only compute a condition, or import something.
    return spent < _QUICK_LOOK or (spent < _QUICK_LOOK * 10 and _imports(function))


def _imports(function: Function) -> bool:
    return "import" in function.text and bool(_IMPORTS.search(function.text))


def _parameters(frame: Frame, function: Function, given: Arguments) -> dict[str, Value]:
    signature, defaults = _whole(function).args, _defaults(frame, function)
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


def _run_body(caller: Frame, function: Function, scope: Scope) -> Value:
    run, node = caller.run, _whole(function)
    frame = Frame(run, scope, function.syntax, node.lineno)
    start = len(run.exits)
    if function is not run.subject:
        function.was_called = True
    results: list[tuple[Value, Uncertainty | None]] = []
    run.stack.append(function)
    try:
        if isinstance(node, ast.Lambda):
            raise Jump(Leaving.RETURN, expressions.evaluate(frame, node.body))
        statements.execute(frame, node.body)
        raise Jump(Leaving.RETURN)
    except Jump as jump:
        if jump.kind is Leaving.RETURN:
            results.append((jump.value, least_likely(exit.rest for exit in run.exits[start:])))
        early = frame.absorb(start, Leaving.RETURN)
        results += [(exit.jump.value, exit.uncertainty) for exit in early]
        if jump.kind is Leaving.RAISE:
            if results:
                caller.may_fail(str(jump.value))
            else:
                caller.fail(str(jump.value))
    finally:
        run.stack.pop()
    return merged(results) if results else UNKNOWN


def escape(frame: Frame, *values: Value) -> None:
    """Code that is not followed has these values: it may call them, or change them."""
    run, pending, seen = frame.run, list(values), set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | None) or id(value) in seen:
            continue
        seen.add(id(value))
        match value:
            case Either():
                pending += [*value.usual, *value.unusual]
            case Items():
                pending += value.values
                if value.is_mutable and not value.is_open:
                    doubt = frame.uncertain()
                    value.members = [Item(one, why or doubt) for one, why in value.members]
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
                if any(map(externals.is_loader, value.bases)):
                    _possibly(frame, partial(call, frame, value, ANY_ARGUMENTS))
            case Method(owner=Items() | Table()):
                pending.append(value.owner)
            case Generator():
                _possibly(frame, partial(iterate, frame, value))
            case Function() | Partial() | External():
                _escape_callable(frame, value)


def _escape_callable(frame: Frame, value: Function | Partial | External) -> None:
    function: Value = value
    while isinstance(function, Partial):
        escape(frame, *function.arguments.values)
        function = function.function
    if isinstance(function, Function):
        if not function.has_escaped and _is_worth_trying(frame, function):
            function.has_escaped = True
            _possibly(frame, partial(call, frame, value, ANY_ARGUMENTS))
        _lose_track(frame, function)
    elif isinstance(function, External) and externals.may_load(function.name):
        _possibly(frame, partial(call, frame, value, ANY_ARGUMENTS))
    elif function is not value:
        escape(frame, function)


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


def _lose_track(frame: Frame, function: Function) -> None:
    """The function may run, with any arguments, and not be followed."""
    function.has_escaped = True
    text = function.text
    names = {*declared_names(text), *_ASSIGNED_ATTRIBUTE.findall(text)}
    scope: Scope | None = function.scope
    while scope:
        for name in names:
            frame.run.weaken(scope.names, name)
        scope = scope.parent
    if _imports(function):
        effects.import_unknown(frame)


def declared_names(text: str) -> set[str]:
    """The variables that a function declares global or nonlocal."""
    if "global " not in text and "nonlocal " not in text:
        return set()
    return {name for line in _DECLARED.findall(text) for name in re.findall(r"\w+", line)}


def iterate(frame: Frame, value: Value) -> list[Item]:
    """An unknown rest is one uncertain, unknown item."""
    rest = [Item(UNKNOWN, frame.uncertain())]
    match value:
        case Generator():
            return iterate(frame, drained(frame, value))
        case Either():
            doubt = frame.uncertain() if len(value.usual) > 1 else None
            rare = Uncertainty(Reason.VARIABLE, frame.site, value.variable)
            options = [*((one, doubt) for one in value.usual), *((x, rare) for x in value.unusual)]
            items = [
                Item(item.value, least_likely([why, item.uncertainty]))
                for option, why in options
                for item in iterate(frame, option)
            ]
            return items[:MOST_ITERATIONS] + (rest if len(items) > MOST_ITERATIONS else [])
        case Table():
            return iterate(frame, objects.collection_method(frame, value, "keys", Arguments()))
        case Items():
            if len(value.members) > MOST_ITERATIONS:
                escape(frame, *value.values[MOST_ITERATIONS:])
                return value.members[:MOST_ITERATIONS] + rest
            return value.members + (rest if value.is_open else [])
    escape(frame, value)
    frame.unknown()
    return rest


def drained(frame: Frame, value: Value) -> Value:
    """A generator's items, as a list. Anything else is left as it is."""
    if not isinstance(value, Generator):
        return value
    run, items, known = frame.run, Items([]), len(frame.run.conditions)
    first_yield: list[int] = []

    def collect(item: Value) -> None:
        first_yield.append(len(run.events))
        items.members.append(Item(item, least_likely(run.conditions[known:])))

    _run_generator(frame, value, collect)
    # Its user's code runs at each `yield`, so flags that it sets back afterwards may still hold.
    paused = frame.uncertain(Reason.NOT_FOLLOWED)._replace(condition=f"paused at {frame.site}")
    for position in range(first_yield[0], len(run.events)) if first_yield else ():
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


def _run_generator(frame: Frame, generator: Generator, handler: Callable[[Value], None]) -> None:
    if len(frame.run.stack) > MOST_CALL_DEPTH:
        _lose_track(frame, generator.function)
        handler(UNKNOWN)
        return
    frame.run.on_yield.append(handler)
    try:
        _run_body(frame, generator.function, generator.scope)
    finally:
        frame.run.on_yield.pop()


def enter(frame: Frame, manager: Value, body: Callable[[Value], None]) -> None:
    """Run `body` inside a context manager."""
    if isinstance(manager, Generator):
        _enter_generator(frame, manager, body)
    elif isinstance(manager, Instance) and manager.kind:
        value = call(frame, objects.attribute(frame, manager, "__enter__"), Arguments())
        leave = objects.attribute(frame, manager, "__exit__")
        nothing = Arguments([None, None, None])
        statements.finish(frame, partial(body, value), partial(call, frame, leave, nothing))
    elif isinstance(manager, Instance):
        unwind = partial(externals.unwind_stack, frame, manager)
        statements.finish(frame, partial(body, manager), unwind)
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

    _run_generator(frame, manager, inside)
    inside(UNKNOWN)
    run.exits += exits
    if jumps:
        raise jumps[-1]
