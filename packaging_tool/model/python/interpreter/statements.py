"""Follow statements in the order in which Python would run them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from packaging_tool.model.python.source.handlers import goes_on, is_an_exit, last_name

from . import calls, expressions, objects, operators
from .escaping import escape, iterate
from .expressions import assign
from .frame import ANY_ERROR, Frame, Jump, Leaving, Way, catches
from .imports import import_from, import_whole
from .values import (
    UNKNOWN,
    Arguments,
    Class,
    Function,
    Generator,
    Instance,
    Item,
    Items,
    Scope,
    Value,
    either,
    lift,
    options_of,
    truth,
)

_SHORT_TURN = 100  # expressions; repeating longer turns of nested loops takes too long
_METHOD_KINDS = ("staticmethod", "classmethod", "property", "cached_property")
# Decorators whose result does what the function does.
_TRANSPARENT = {"contextmanager", "wraps", "cache", "lru_cache", "abstractmethod", "final"}


def execute(frame: Frame, body: Sequence[ast.stmt]) -> Value:
    for statement in body:
        frame.line = statement.lineno
        _execute(frame, statement)
    return None


def _execute(frame: Frame, node: ast.stmt) -> None:
    evaluate = partial(expressions.evaluate, frame)
    match node:
        case ast.ImportFrom():
            import_from(frame, node)
        case ast.Import():
            for alias in node.names:
                import_whole(frame, alias)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            objects.bind(frame, node.name, _decorated(frame, node, calls.define(frame, node)))
        case ast.ClassDef():
            objects.bind(frame, node.name, _decorated(frame, node, _class(frame, node)))
        case ast.Expr():
            evaluate(node.value)
            if frame.run.supposed and is_an_exit(node):
                frame.throw("SystemExit")
        case ast.Assign():
            value = evaluate(node.value)
            for target in node.targets:
                assign(frame, target, value)
        case ast.AnnAssign():
            if node.value:
                assign(frame, node.target, evaluate(node.value))
            if isinstance(node.annotation, ast.Call):
                expressions.not_modelled(frame, ast.Expr(node.annotation))
        case ast.AugAssign():
            _update(frame, node, evaluate(node.target), evaluate(node.value))
        case ast.If():
            yes, no = partial(execute, frame, node.body), partial(execute, frame, node.orelse)
            expressions.branch(frame, node.test, yes, no)
        case ast.For() | ast.AsyncFor():
            items = iterate(frame, evaluate(node.iter))
            _loop(frame, node, items, partial(assign, frame, node.target))
        case ast.While():
            _while(frame, node)
        case ast.Try() | ast.TryStar():
            handlers = [(_exception_names(handler.type), handler.body) for handler in node.handlers]
            if frame.run.supposed:  # so that an error which is saved for later is seen to be one
                for name in filter(None, (handler.name for handler in node.handlers)):
                    objects.bind(frame, name, Instance(is_open=True))
            body = partial(_try, frame, partial(execute, frame, node.body), handlers, node.orelse)
            frame.finish(body, partial(execute, frame, node.finalbody))
        case ast.With() | ast.AsyncWith():
            _with(frame, node.items, node.body)
        case ast.Match():
            _match(frame, node)
        case ast.Global() | ast.Nonlocal():
            frame.scope.outer_names.update(node.names)
        case ast.Assert():
            evaluate(node.test)
            frame.may_fail("AssertionError")
            if node.msg:
                expressions.not_modelled(frame, ast.Expr(node.msg))
        case ast.Delete():
            for target in node.targets:
                assign(frame, target, UNKNOWN)
                if isinstance(target, ast.Subscript):
                    escape(frame, evaluate(target.value))
        case ast.Return():
            raise Jump(Leaving.RETURN, evaluate(node.value))
        case ast.Break():
            raise Jump(Leaving.BREAK)
        case ast.Continue():
            raise Jump(Leaving.CONTINUE)
        case ast.Raise():
            expressions.not_modelled(frame, node)
            again = frame.run.handled[-1] if frame.run.handled else ANY_ERROR
            frame.throw(last_name(node.exc) or again)
        case ast.Pass():
            pass
        case _:
            expressions.not_modelled(frame, node)


def _update(frame: Frame, node: ast.AugAssign, old: Value, operand: Value) -> None:
    if isinstance(old, Items) and old.is_mutable and isinstance(node.op, ast.Add):
        objects.collection_method(frame, old, "extend", Arguments([operand]))
    else:
        assign(frame, node.target, expressions.binary(frame, node.op, old, operand))


def _class(frame: Frame, node: ast.ClassDef) -> Class:
    given = expressions.arguments(frame, node.bases, node.keywords)
    kind = Class(node.name, [value for base in given.positional for value in options_of(base)])
    scope = Scope(frame.scope.key, frame.scope, kind.names, owner=kind)
    execute(replace(frame, scope=scope), node.body)
    escape(frame, *given.keywords.values())
    return kind


def _decorated(
    frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, subject: Value
) -> Value:
    value = subject
    for decorator in reversed(node.decorator_list):
        name = last_name(decorator)
        if name in _METHOD_KINDS and isinstance(subject, Function):
            subject.kind = name
        elif name in _TRANSPARENT:
            continue
        elif _follows(frame, decorator):
            wrapper = expressions.evaluate(frame, decorator)
            if isinstance(wrapper, Generator) and isinstance(subject, Function):
                subject.within += (wrapper,)
            else:
                wrapped = calls.call(frame, wrapper, Arguments([value]))
                value = value if wrapped is UNKNOWN else wrapped
        else:
            frame.program.unresolved_names.add(name)
            if isinstance(subject, Function):
                subject.has_escaped = True
    return value


def _follows(frame: Frame, decorator: ast.expr) -> bool:
    """Whether the decorator may lead to the loader."""
    program = frame.program
    if not program.is_of_interest(frame.scope.key) or frame.run.is_shallow:
        return False
    name = last_name(decorator)
    known = frame.scope.names.get(name) or frame.scope.module.names.get(name)
    return name in program.words or isinstance(known, Function | Class)


def _loop(
    frame: Frame,
    node: ast.For | ast.AsyncFor | ast.While,
    turns: Sequence[Item],
    begin: Callable[[Value], object],
) -> None:
    run, start = frame.run, len(frame.run.exits)

    def turn(value: Value) -> Value:
        first = len(run.exits)
        try:
            begin(value)
            execute(frame, node.body)
        except Jump as jump:
            if jump.kind is not Leaving.CONTINUE:
                raise
        finally:
            frame.absorb(first, Leaving.CONTINUE)
        return None

    try:
        for value, uncertainty in turns:
            ways = [Way(partial(turn, value), uncertainty)]
            if uncertainty:
                ways.append(Way(lambda: None, None if uncertainty.variable else uncertainty))
            written, steps = len(run.log), run.steps
            frame.fork(ways)
            if uncertainty and value is UNKNOWN and frame.program.is_of_interest(frame.scope.key):
                # Any number of turns may follow, each from what the last one left.
                before = len(run.log)
                for names, key, old, was_bound in run.log[written:]:
                    if was_bound and names.get(key) != old:
                        run.weaken(names, key)
                if len(run.log) > before and run.steps - steps < _SHORT_TURN:
                    frame.fork(ways)
        execute(frame, node.orelse)
    except Jump as jump:
        if jump.kind is not Leaving.BREAK:
            raise
    finally:
        frame.absorb(start, Leaving.BREAK)


def _while(frame: Frame, node: ast.While) -> None:
    enters = truth(expressions.evaluate(frame, node.test))
    turns = [] if enters is False else [Item(UNKNOWN, frame.uncertain())]
    if enters is True:
        turns.insert(0, Item(None))
    _loop(frame, node, turns, lambda _: expressions.evaluate(frame, node.test))


def _try(
    frame: Frame,
    body: Callable[[], object],
    handlers: Sequence[tuple[set[str], Sequence[ast.stmt]]],
    otherwise: Sequence[ast.stmt] = (),
) -> None:
    run, caught = frame.run, {name for names, _ in handlers for name in names}
    first_exit, first_risk, jump = len(run.exits), len(run.risks), None
    run.handlers.append(caught)
    run.forgiving.append({name for names, code in handlers if goes_on(code) for name in names})
    try:
        body()
    except Jump as leaving:
        jump = leaving
    finally:
        run.handlers.pop()
        run.forgiving.pop()
    early = frame.absorb(first_exit, Leaving.RAISE, caught) if caught else []
    raised = str(jump.value) if jump and jump.kind is Leaving.RAISE else ""
    risks = {*run.risks[first_risk:], raised} - {""}
    run.risks[first_risk:] = [kind for kind in risks if not catches(caught, kind)]

    def go_on() -> Value:
        if jump:
            raise jump
        return execute(frame, otherwise)

    sure = next((code for names, code in handlers if raised and catches(names, raised)), None)
    # The bases of the project's own exceptions are not known.
    is_open = any(kind not in vars(builtins) for kind in risks)
    possible = [
        code
        for names, code in handlers
        if code is not sure and (is_open or any(catches(names, kind) for kind in risks))
    ]
    if run.supposed and not early:
        possible = []

    def handle(code: Sequence[ast.stmt]) -> Value:
        run.handled.append(raised)
        try:
            return execute(frame, code)
        finally:
            run.handled.pop()

    ways = [Way(partial(execute, frame, code), frame.uncertain()) for code in possible]
    usual = go_on if sure is None else partial(handle, sure)
    is_likely = any(catches(caught, kind) for kind in risks - {ANY_ERROR, raised})
    frame.fork([Way(usual, frame.uncertain() if ways and is_likely else None), *ways])
    for exit in run.exits[first_exit:]:
        if exit.jump is jump and "ImportError" in risks:
            exit.rest = None  # with only the inputs installed, the body does not get this far


def _with(frame: Frame, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
    if not items:
        execute(frame, body)
        return
    first = items[0]

    def inside(value: Value) -> None:
        if first.optional_vars:
            assign(frame, first.optional_vars, value)
        _with(frame, items[1:], body)

    manager = first.context_expr
    if isinstance(manager, ast.Call) and last_name(manager) == "suppress":
        names = {name for argument in manager.args for name in _exception_names(argument)}
        _try(frame, partial(inside, None), [(names, [])])
    else:
        calls.enter(frame, expressions.evaluate(frame, manager), inside)


def _match(frame: Frame, node: ast.Match) -> None:
    subject = expressions.evaluate(frame, node.subject)
    ways: list[Way] = []

    def chosen(case: ast.match_case) -> Value:
        for part in ast.walk(case.pattern):
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                escape(frame, subject)
                objects.bind(frame, name, subject if part is case.pattern else UNKNOWN)
        expressions.evaluate(frame, case.guard)
        return execute(frame, case.body)

    for case in node.cases:
        fits = _fits(frame, case.pattern, subject)
        if fits is True and not case.guard:
            frame.fork([*ways, Way(partial(chosen, case), frame.uncertain() if ways else None)])
            return
        if fits is not False:
            ways.append(Way(partial(chosen, case), frame.uncertain()))
    frame.fork([*ways, Way(lambda: None, frame.uncertain() if ways else None)])


def _fits(frame: Frame, pattern: ast.pattern, subject: Value) -> Value:
    match pattern:
        case ast.MatchAs(pattern=None):
            return True
        case ast.MatchValue():
            value = expressions.evaluate(frame, pattern.value)
            return lift(partial(operators.compare, ast.Eq), subject, value)
        case ast.MatchOr():
            fits = [_fits(frame, option, subject) for option in pattern.patterns]
            return True in fits or either(fits)
    return UNKNOWN


def _exception_names(node: ast.expr | None) -> set[str]:
    if node is None:
        return {"BaseException"}
    return set(map(last_name, node.elts if isinstance(node, ast.Tuple) else [node]))
