"""Evaluate expressions as far as the source tells. Nothing of the input is executed."""

import abc
import ast
import functools
from pathlib import PurePosixPath

from ..inputs.model import SITE
from . import operators, stdlib
from .effects import Recorder
from .events import Certainty, Flags
from .modules import WILDCARD, ModuleIndex, child_of
from .values import (
    UNKNOWN,
    Class,
    Either,
    External,
    Function,
    Imported,
    Instance,
    Method,
    Module,
    Partial,
    Scope,
    Value,
    either,
    is_plain,
    lift,
    text_of,
    truth,
)

MOST_ITERATIONS = 256
_MISSING = object()
_BUILTINS = {
    *("str", "int", "bool", "len", "list", "tuple", "sorted", "reversed", "next", "iter"),
    *("getattr", "hasattr", "any", "all", "__import__"),
}


class Evaluator(abc.ABC):
    recorder: Recorder

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.constants = stdlib.constants(index.environment.python)
        self._resolving: set[object] = set()

    @abc.abstractmethod
    def module_scope(self, key: str) -> Scope | None:
        """A source module's names, after its import."""

    @abc.abstractmethod
    def call(self, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None: ...

    @abc.abstractmethod
    def iterate(self, value: Value) -> list[Value]: ...

    @abc.abstractmethod
    def on_yield(self, value: Value) -> None: ...

    @abc.abstractmethod
    def is_modelled(self, name: str) -> bool: ...

    def evaluate(self, node: ast.expr | None, scope: Scope) -> Value:
        self.recorder.steps += 1
        match node:
            case None:
                return None
            case ast.Constant(value=value):
                return value.decode("latin-1") if isinstance(value, bytes) else value
            case ast.Name(id=name):
                return self.lookup(name, scope)
            case ast.Attribute():
                return self.attribute(self.evaluate(node.value, scope), node.attr)
            case ast.Call():
                callee = self.evaluate(node.func, scope)
                args = self._items(node.args, scope)
                keywords = self._keywords(node.keywords, scope)
                self.recorder.line = node.lineno
                return self.call(callee, args, keywords)
            case ast.List() | ast.Set():
                return self._items(node.elts, scope)
            case ast.Tuple():
                return tuple(self._items(node.elts, scope))
            case ast.Dict():
                keys = [self.evaluate(key, scope) if key else UNKNOWN for key in node.keys]
                values = self._items(node.values, scope)
                hashable = is_plain(keys, 1) and len(keys) == len(values)
                return dict(zip(keys, values, strict=True)) if hashable else UNKNOWN
            case ast.JoinedStr():
                parts = self._items(node.values, scope)
                return lift(lambda *parts: "".join(map(text_of, parts)), *parts)
            case ast.FormattedValue() | ast.Starred():
                return self.evaluate(node.value, scope)
            case ast.BinOp():
                sides = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
                return lift(operators.binary, type(node.op), *sides)
            case ast.UnaryOp():
                value = self.evaluate(node.operand, scope)
                value = truth(value) if isinstance(node.op, ast.Not) else value
                return lift(operators.unary, type(node.op), value)
            case ast.Compare(ops=[kind], comparators=[right]):
                sides = self.evaluate(node.left, scope), self.evaluate(right, scope)
                return lift(operators.compare, type(kind), *sides)
            case ast.BoolOp():
                return self._short_circuit(node.values, isinstance(node.op, ast.Or), scope)
            case ast.IfExp():
                return self._conditional(node, scope)
            case ast.Subscript():
                parts = [self.evaluate(node.value, scope), self.evaluate(node.slice, scope)]
                return lift(operators.subscript, *parts)
            case ast.Slice():
                bounds = [
                    self.evaluate(part, scope) for part in (node.lower, node.upper, node.step)
                ]
                return lift(slice, *bounds)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value, scope), scope)
                return value
            case ast.Lambda():
                return Function(node, scope)
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                return self._comprehension(node.elt, node.generators, Scope(scope.key, scope))
            case ast.Yield():
                self.on_yield(self.evaluate(node.value, scope))
        return UNKNOWN

    def branches(self, condition: Value) -> list[tuple[bool, Certainty]]:
        """Which ways a condition can go; the one that is sure comes last."""
        known = truth(condition)
        if isinstance(known, bool):
            return [(known, Certainty.SURE)]
        if isinstance(known, Either) and known.settled and known.options[0] is not UNKNOWN:
            usual = known.options[0]
            return [(not usual, Certainty.UNLIKELY), (usual, Certainty.SURE)]
        return [(True, Certainty.MAYBE), (False, Certainty.MAYBE)]

    def lookup(self, name: str, scope: Scope) -> Value:
        while name not in scope.names and scope.parent:
            scope = scope.parent
        if name not in scope.names and name in _BUILTINS:
            return External(name)
        value = self._global(scope, name)
        return UNKNOWN if value is _MISSING else value

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Either):
            return either((self.attribute(one, name) for one in owner.options), owner.settled)
        if isinstance(owner, External):
            dotted = f"{owner.name}.{name}".removeprefix("builtins.")
            return self.constants.get(dotted, External(dotted))
        if isinstance(owner, Module):
            value = self._module_attribute(owner.key, name)
            return UNKNOWN if value is _MISSING else value
        if isinstance(owner, Instance) and name in owner.names:
            return owner.names[name]
        if isinstance(owner, Instance | Class):
            return self._class_attribute(owner, name)
        if isinstance(owner, PurePosixPath) and name in ("parent", "name", "stem", "suffix"):
            return PurePosixPath(WILDCARD) if str(owner) == WILDCARD else getattr(owner, name)
        if isinstance(owner, PurePosixPath) and name == "parents":
            return list(owner.parents)
        if isinstance(owner, str | PurePosixPath | list | dict):
            return Method(owner, name)
        return UNKNOWN

    def has_attribute(self, owner: Value, name: Value) -> Value:
        if isinstance(owner, External) and isinstance(name, str):
            dotted = f"{owner.name}.{name}"
            if dotted in stdlib.ABSENT:
                return False
            return True if dotted in self.constants or self.is_modelled(dotted) else UNKNOWN
        if isinstance(owner, Module) and isinstance(name, str):
            return self._module_attribute(owner.key, name) is not _MISSING
        return UNKNOWN

    def _global(self, scope: Scope, name: str) -> Value:
        if name in scope.names:
            return self._resolve(scope.names[name])
        for star in reversed(scope.stars):
            if isinstance(star, External):
                if self.has_attribute(star, name) is True:
                    return self.attribute(star, name)
            elif (value := self._module_attribute(star.key, name)) is not _MISSING:
                return value
        may_appear = "__getattr__" in scope.names or any(
            isinstance(star, External) for star in scope.stars
        )
        return UNKNOWN if may_appear else _MISSING

    def _resolve(self, value: Value) -> Value:
        if isinstance(value, Either):
            return either(map(self._resolve, value.options), value.settled)
        return self.attribute(Module(value.key), value.name) if type(value) is Imported else value

    def _module_attribute(self, key: str, name: str) -> Value:
        if child_of(key, name) in self.index:
            return Module(child_of(key, name))
        if key in self.index.extensions:
            return f"{SITE}/{self.index.extensions[key]}" if name == "__file__" else UNKNOWN
        if key not in self.index.sources:
            return [f"{SITE}/{key}"] if name == "__path__" else _MISSING
        scope = self.module_scope(key)
        if scope is None or (key, name) in self._resolving:
            return UNKNOWN
        self._resolving.add((key, name))
        try:
            return self._global(scope, name)
        finally:
            self._resolving.discard((key, name))

    def _class_attribute(self, owner: Instance | Class, name: str) -> Value:
        kind = owner if isinstance(owner, Class) else owner.kind
        pending, seen = [kind], set()
        while pending:
            current = pending.pop(0)
            if not isinstance(current, Class) or current in seen:
                continue
            seen.add(current)
            if name not in current.scope.names:
                pending += self._items(current.node.bases, current.scope)
                continue
            value = self._resolve(current.scope.names[name])
            if not isinstance(value, Function) or value.kind == "staticmethod":
                return value
            if value.kind == "classmethod":
                return Partial(value, (kind,))
            if isinstance(owner, Class):
                return value
            is_property = value.kind.endswith("property")
            return self.call(value, [owner], {}) if is_property else Partial(value, (owner,))
        return UNKNOWN

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Value]:
        items = []
        for node in nodes:
            value = self.evaluate(node, scope)
            items += self.iterate(value) if isinstance(node, ast.Starred) else [value]
        return items

    def _keywords(self, nodes: list[ast.keyword], scope: Scope) -> dict[str, Value]:
        keywords = {}
        for node in nodes:
            value = self.evaluate(node.value, scope)
            if node.arg:
                keywords[node.arg] = value
            else:
                keywords |= value if isinstance(value, dict) else {"mode": UNKNOWN}
        return keywords

    def _short_circuit(self, nodes: list[ast.expr], stop_on: bool, scope: Scope) -> Value:
        first = self.evaluate(nodes[0], scope)
        if len(nodes) == 1:
            return first
        ways = self.branches(first)
        goes_on = dict(ways).get(not stop_on)
        if goes_on is None:
            return first
        with self.recorder.at_most(goes_on):
            rest = self._short_circuit(nodes[1:], stop_on, scope)
        if len(ways) == 1:
            return rest
        stopped = first if stop_on else False
        if goes_on is not Certainty.MAYBE:
            return either([rest, stopped][:: 1 if goes_on is Certainty.SURE else -1], settled=True)
        # `unknown and False` is false, and `unknown or True` is true.
        decided = self.branches(rest)[-1] == (stop_on, Certainty.SURE)
        return rest if decided and (not stop_on or rest is True) else either([stopped, rest])

    def _conditional(self, node: ast.IfExp, scope: Scope) -> Value:
        ways = self.branches(self.evaluate(node.test, scope))
        results = []
        for taken, certainty in ways:
            with self.recorder.at_most(certainty):
                results.append(self.evaluate(node.body if taken else node.orelse, scope))
        return either(reversed(results), ways[-1][1] is Certainty.SURE)

    def _comprehension(self, item: ast.expr, loops: list[ast.comprehension], scope: Scope) -> Value:
        if not loops:
            return [self.evaluate(item, scope)]
        results: list[Value] = []
        for value in self.iterate(self.evaluate(loops[0].iter, scope)):
            self.assign(loops[0].target, value, scope)
            tests = map(functools.partial(self.evaluate, scope=scope), loops[0].ifs)
            if len(results) < MOST_ITERATIONS and all(truth(test) is not False for test in tests):
                results += self._comprehension(item, loops[1:], scope)
        return results


def known_items(value: Value) -> list[Value] | None:
    if isinstance(value, list | tuple | dict) and not isinstance(value, Flags):
        return list(value)[:MOST_ITERATIONS]
    return None
