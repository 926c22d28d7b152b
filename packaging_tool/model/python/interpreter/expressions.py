"""Evaluate expressions as far as the source tells. Nothing of the input is executed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from packaging_tool.base import limits
from packaging_tool.known.catalogue import framework_loaders
from packaging_tool.model.python.events import least_likely

from . import calls, effects, objects, operators
from .bodies import on_yield
from .escaping import escape, iterate
from .frame import Frame, OutOfStepsError, Way
from .values import (
    UNKNOWN,
    Arguments,
    Instance,
    Item,
    Items,
    Scope,
    Table,
    Value,
    either,
    is_known,
    lift,
    text_of,
    truth,
)


def evaluate(frame: Frame, node: ast.expr | None) -> Value:
    frame.run.steps += 1
    if frame.run.steps > limits.PYTHON_STEPS:
        raise OutOfStepsError
    match node:
        case None:
            return None
        case ast.Constant(value=value):
            if isinstance(value, bytes):
                return value.decode("latin-1")
            return value if isinstance(value, str | int | None) else UNKNOWN
        case ast.Name():
            return objects.lookup(frame, node.id)
        case ast.Attribute():
            return objects.attribute(frame, evaluate(frame, node.value), node.attr)
        case ast.Call():
            callee = evaluate(frame, node.func)
            given = arguments(frame, node.args, node.keywords)
            frame.line = node.lineno
            if _is_a_frameworks_loader(node.func):
                return effects.open_library(frame, given.get(0, "path", "library_filename"))
            return calls.call(frame, callee, given)
        case ast.List() | ast.Set() | ast.Tuple():
            return _items(frame, node.elts, is_mutable=not isinstance(node, ast.Tuple))
        case ast.Dict():
            return _table(frame, node)
        case ast.JoinedStr():
            parts = [evaluate(frame, part) for part in node.values]
            return lift(lambda *parts: "".join(map(text_of, parts)), *parts)
        case ast.FormattedValue(format_spec=None, conversion=-1) | ast.Starred():
            return evaluate(frame, node.value)
        case ast.BinOp():
            return binary(frame, node.op, evaluate(frame, node.left), evaluate(frame, node.right))
        case ast.UnaryOp():
            operand = evaluate(frame, node.operand)
            if isinstance(node.op, ast.Not):
                operand = truth(operand)
            return lift(partial(operators.unary, type(node.op)), operand)
        case ast.Compare(ops=[kind], comparators=[right]):
            return _compare(frame, kind, evaluate(frame, node.left), evaluate(frame, right))
        case ast.BoolOp():
            return _short_circuit(frame, node.values, isinstance(node.op, ast.Or))
        case ast.IfExp():
            yes, no = partial(evaluate, frame, node.body), partial(evaluate, frame, node.orelse)
            return branch(frame, node.test, yes, no)
        case ast.Subscript(slice=ast.Slice() as part):
            nodes = node.value, part.lower, part.upper, part.step
            return frame.attempt(operators.part, *(evaluate(frame, node) for node in nodes))
        case ast.Subscript():
            owner, key = evaluate(frame, node.value), evaluate(frame, node.slice)
            return frame.attempt(partial(objects.subscript, frame), owner, key)
        case ast.NamedExpr():
            result = evaluate(frame, node.value)
            assign(frame, node.target, result)
            return result
        case ast.Lambda():
            return calls.define(frame, node)
        case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
            return _comprehension(frame, node.generators, node.elt)
        case ast.DictComp():
            pairs = _comprehension(frame, node.generators, ast.Tuple([node.key, node.value]))
            escape(frame, pairs)
            return Table(is_open=True)
        case ast.Yield():
            on_yield(frame, evaluate(frame, node.value))
            return UNKNOWN
        case ast.YieldFrom() | ast.Await():
            for item in iterate(frame, evaluate(frame, node.value)):
                with frame.run.assuming(item.uncertainty):
                    on_yield(frame, item.value)
            return UNKNOWN
    return not_modelled(frame, node)


def not_modelled(frame: Frame, node: ast.AST) -> Value:
    """Each part of it may be evaluated, and anything may become of the results."""
    with frame.run.assuming(frame.uncertain()):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                escape(frame, evaluate(frame, child))
            elif isinstance(child, ast.stmt):
                frame.execute([child])
            else:
                not_modelled(frame, child)
    return frame.unknown()


def binary(frame: Frame, kind: ast.operator, left: Value, right: Value) -> Value:
    result = frame.attempt(partial(operators.binary, type(kind)), left, right)
    if result is UNKNOWN:
        escape(frame, *(value for value in (left, right) if isinstance(value, Table | Items)))
        frame.unknown()
    return result


def branch(
    frame: Frame, test: ast.expr, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    condition = evaluate(frame, test)
    text = "" if isinstance(truth(condition), bool) else ast.dump(test)
    outcomes = frame.outcomes(condition, text)
    return frame.fork([Way(if_true if taken else if_false, why) for taken, why in outcomes])


def arguments(
    frame: Frame, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> Arguments:
    values: list[Value] = []
    named: dict[str, Value] = {}
    has_more = has_more_keywords = False
    for node in positional:
        value = evaluate(frame, node)
        is_unpacked = isinstance(node, ast.Starred)
        if is_unpacked and isinstance(value, Items) and value.is_exact and not has_more:
            values += value.values
        elif is_unpacked or has_more:
            escape(frame, value)
            has_more = True
        else:
            values.append(value)
    for keyword in keywords:
        value = evaluate(frame, keyword.value)
        if keyword.arg:
            named[keyword.arg] = value
        elif isinstance(value, Table):
            named |= {str(key): option for key, option in value.names.items()}
            has_more_keywords |= value.is_open
        else:
            has_more_keywords = True
    return Arguments(values, named, has_more, has_more_keywords)


def _items(frame: Frame, nodes: Sequence[ast.expr], is_mutable: bool) -> Items:
    items = Items([], is_mutable, is_open=len(nodes) > limits.PYTHON_ITEMS)
    for node in nodes:
        if items.is_open and isinstance(node, ast.Constant):
            continue
        value = evaluate(frame, node)
        items.members += iterate(frame, value) if type(node) is ast.Starred else [Item(value)]
    return items


def _table(frame: Frame, node: ast.Dict) -> Table:
    table = Table(is_open=len(node.keys) > limits.PYTHON_ITEMS)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if len(node.keys) > limits.PYTHON_ITEMS and isinstance(value_node, ast.Constant):
            continue
        key = evaluate(frame, key_node) if key_node else UNKNOWN
        value = evaluate(frame, value_node)
        if isinstance(key, str | int | None) and is_known(key):
            table.names[key] = value
        elif not key_node and isinstance(value, Table) and not value.is_open:
            table.names |= value.names
        else:
            escape(frame, table, value)
    return table


def _compare(frame: Frame, kind: ast.cmpop, left: Value, right: Value) -> Value:
    if not isinstance(kind, ast.In | ast.NotIn):
        return frame.attempt(partial(operators.compare, type(kind)), left, right)
    found = lift(partial(objects.contains, frame), right, left)
    return found if isinstance(kind, ast.In) else lift(partial(operators.unary, ast.Not), found)


def _short_circuit(frame: Frame, nodes: Sequence[ast.expr], stops_on: bool) -> Value:
    first = evaluate(frame, nodes[0])
    if len(nodes) == 1:
        return first

    def stopped() -> Value:
        """The first operand, as far as its truth is now known."""
        if not stops_on:
            return first if truth(first) is False else False
        something = Instance(is_open=True)
        return lift(lambda option: option if truth(option) is True else something, first)

    goes_on = partial(_short_circuit, frame, nodes[1:], stops_on)
    outcomes = frame.outcomes(first)
    return frame.fork([Way(stopped if way is stops_on else goes_on, why) for way, why in outcomes])


def _comprehension(frame: Frame, loops: Sequence[ast.comprehension], element: ast.expr) -> Items:
    result, run = Items([]), frame.run
    inner = replace(frame, scope=Scope(frame.scope.key, frame.scope, owner=frame.scope.owner))
    depth = len(run.guards)

    def loop(remaining: Sequence[ast.comprehension]) -> Value:
        if not remaining:
            result.members.append(Item(evaluate(inner, element), least_likely(run.guards[depth:])))
            return None
        for value, uncertainty in iterate(inner, evaluate(inner, remaining[0].iter)):
            result.is_open |= value is UNKNOWN and bool(uncertainty)
            with run.assuming(uncertainty):
                assign(inner, remaining[0].target, value)
                test = ast.BoolOp(ast.And(), remaining[0].ifs or [ast.Constant(True)])
                branch(inner, test, partial(loop, remaining[1:]), lambda: None)
        return None

    loop(loops)
    for name in _assigned_inline(element, loops):
        objects.bind(frame, name, either([inner.scope.names.get(name), UNKNOWN]))
    return result


def _assigned_inline(element: ast.expr, loops: Sequence[ast.comprehension]) -> list[str]:
    """`:=` in a comprehension binds outside it."""
    nodes = (node for root in (element, *loops) for node in ast.walk(root))
    return [node.target.id for node in nodes if isinstance(node, ast.NamedExpr)]


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            objects.bind(frame, target.id, value)
        case ast.Starred():
            assign(frame, target.value, Items([Item(value, frame.uncertain())], is_open=True))
        case ast.Tuple() | ast.List():
            is_plain = not any(isinstance(part, ast.Starred) for part in target.elts)
            for position, part in enumerate(target.elts):
                wanted = position if is_plain else UNKNOWN
                assign(frame, part, lift(partial(_unpacked, frame, wanted), value))
        case ast.Attribute():
            owner = evaluate(frame, target.value)
            objects.set_attribute(frame, owner, target.attr, value)
        case ast.Subscript():
            owner, key = (evaluate(frame, node) for node in (target.value, target.slice))
            objects.set_item(frame, owner, key, value)


def _unpacked(frame: Frame, position: Value, value: Value) -> Value:
    items = Items(iterate(frame, value))
    return frame.attempt(operators.element, items, position)


def _is_a_frameworks_loader(function: ast.expr) -> bool:
    """By its spelling, since the framework's code is native, or is not among the inputs."""
    names: list[str] = []
    while isinstance(function, ast.Attribute):
        names.insert(0, function.attr)
        function = function.value
    spelled = ".".join(["", getattr(function, "id", ""), *names])
    return any(spelled.endswith(f".{loader}") for loader in framework_loaders())
