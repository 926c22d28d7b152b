"""Follow statements in the order in which Python would run them."""

import abc
import ast
from collections.abc import Callable
from functools import partial

from . import operators
from .effects import Raised, catches
from .events import Certainty
from .expressions import Evaluator, known_items
from .modules import child_of
from .values import (
    UNKNOWN,
    Class,
    External,
    Function,
    Generator,
    Imported,
    Instance,
    Module,
    Scope,
    Value,
    either,
    is_plain,
    lift,
    truth,
)

_METHOD_KINDS = ("staticmethod", "classmethod", "property", "cached_property")


class Jump(Exception):  # noqa: N818 - control flow of the audited code
    """`return`, `break`, `continue`, or a `raise` that nothing catches."""

    def __init__(self, kind: type[ast.stmt], value: Value = None) -> None:
        self.kind, self.value = kind, value


class Executor(Evaluator):
    early_returns: list[tuple[Value, Certainty]]  # of the current call, under uncertain conditions

    @abc.abstractmethod
    def follows_decorators(self, key: str) -> bool: ...

    @abc.abstractmethod
    def enter(self, manager: Value, body: Callable[[Value], None]) -> None:
        """Run `body` inside a context manager."""

    def run(self, body: list[ast.stmt], scope: Scope) -> None:
        for statement in body:
            self.recorder.line = statement.lineno
            self._execute(statement, scope)

    def _execute(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.ImportFrom():
                self._import_from(node, scope)
            case ast.Import():
                for alias in node.names:
                    self._import(alias, scope)
            case ast.FunctionDef():
                self.bind(node.name, self._define(node, scope), scope)
            case ast.ClassDef():
                self.run(node.body, members := Scope(scope.key, scope))
                self.bind(node.name, Class(node, members), scope)
            case ast.Expr():
                self.evaluate(node.value, scope)
            case ast.Assign():
                value = self.evaluate(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign() if node.value:
                self.assign(node.target, self.evaluate(node.value, scope), scope)
            case ast.AugAssign():
                sides = self.evaluate(node.target, scope), self.evaluate(node.value, scope)
                self.assign(node.target, lift(operators.binary, type(node.op), *sides), scope)
            case ast.If():
                ways = self.branches(self.evaluate(node.test, scope))
                self._fork([(node.body if way else node.orelse, how) for way, how in ways], scope)
            case ast.For():
                items = self.iterate(self.evaluate(node.iter, scope))
                self._loop(
                    node, [partial(self.assign, node.target, x, scope) for x in items], scope
                )
            case ast.While():
                enters = truth(self.evaluate(node.test, scope)) is not False
                self._loop(node, [lambda: None] * enters, scope)
            case ast.Try() | ast.TryStar():
                self._try(node, scope)
            case ast.With():
                self._with(node.items, node.body, scope)
            case ast.Match():
                self._match(node, scope)
            case ast.Global() | ast.Nonlocal():
                scope.outer_names.update(node.names)
            case ast.Return():
                raise Jump(ast.Return, self.evaluate(node.value, scope))
            case ast.Break() | ast.Continue():
                raise Jump(type(node))
            case ast.Raise():
                kind = _last_name(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)
                self.recorder.fail(kind)
                raise Jump(ast.Raise, kind)

    def bind(self, name: str, value: Value, scope: Scope) -> None:
        if name in scope.outer_names:
            while scope.parent and name not in scope.names:
                scope = scope.parent
        scope.names[name] = value

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name():
                self.bind(target.id, value, scope)
            case ast.Tuple() | ast.List():
                items = known_items(value)
                if items is None or len(items) != len(target.elts):
                    items = [UNKNOWN] * len(target.elts)
                for part, item in zip(target.elts, items, strict=True):
                    self.assign(part, item, scope)
            case ast.Attribute(value=ast.Name(id=name)):
                if isinstance(owner := self.lookup(name, scope), Instance):
                    owner.names[target.attr] = value
            case ast.Subscript(value=ast.Name(id=name)):
                owner, key = self.lookup(name, scope), self.evaluate(target.slice, scope)
                if isinstance(owner, dict) and is_plain(key, 0):
                    owner[key] = value

    def _import(self, alias: ast.alias, scope: Scope) -> None:
        module = self._checked(self.recorder.import_module(alias.name))
        if alias.asname:
            self.bind(alias.asname, module, scope)
        else:
            top = alias.name.partition(".")[0]
            key = self.recorder.resolve(top)
            self.bind(top, External(top) if key is None else Module(key), scope)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self._checked(self.recorder.import_module("." * node.level + (node.module or "")))
        for alias in node.names:
            if alias.name != "*":
                self.bind(alias.asname or alias.name, self._take(module, alias.name), scope)
            elif module is not UNKNOWN:
                if isinstance(module, Module) and self.index.is_package(module.key):
                    for name in known_items(self.attribute(module, "__all__")) or ():
                        if isinstance(name, str):
                            self._take(module, name)
                scope.stars.append(module)

    def _take(self, module: Value, name: str) -> Value:
        if not isinstance(module, Module):
            return self.attribute(module, name)
        if child_of(module.key, name) in self.index:
            return self._checked(self.recorder.import_key(child_of(module.key, name)))
        if self.recorder.is_caught("ImportError") and self.has_attribute(module, name) is False:
            raise Raised("ImportError")
        return Imported(module.key, name)

    def _checked(self, module: Value) -> Value:
        """Raise for a module that refuses to be imported, if the importer allows for that."""
        if isinstance(module, Module) and self.recorder.is_caught("ImportError"):
            scope = self.module_scope(module.key) if module.key in self.index.sources else None
            if scope and scope.names.get("<raises>") in ("ImportError", "ModuleNotFoundError"):
                raise Raised("ImportError")
        return module

    def _define(self, node: ast.FunctionDef, scope: Scope) -> Value:
        function = Function(node, scope)
        value: Value = function
        for decorator in reversed(node.decorator_list):
            if (name := _last_name(decorator)) in _METHOD_KINDS:
                function.kind = name
            elif self.follows_decorators(scope.key):
                wrapper = self.evaluate(decorator, scope)
                if isinstance(wrapper, Generator):
                    function.within += (wrapper,)
                elif isinstance(wrapped := self.call(wrapper, [value], {}), Function):
                    value = wrapped
        return value

    def _fork(self, ways: list[tuple[list[ast.stmt], Certainty]], scope: Scope) -> None:
        """Run each alternative from the same state, then merge their variables."""
        if len(ways) == 1 and ways[0][1] is Certainty.SURE:
            self.run(ways[0][0], scope)
            return
        scopes = [scope]
        while scope.outer_names and (parent := scopes[-1].parent):
            scopes.append(parent)
        before = [dict(one.names) for one in scopes]
        outcomes, jump = [], None
        for body, certainty in ways:
            for one, names in zip(scopes, before, strict=True):
                one.names = dict(names)
            try:
                with self.recorder.at_most(certainty):
                    self.run(body, scope)
            except (Jump, Raised) as leaving:
                if certainty is Certainty.SURE:
                    raise
                if isinstance(leaving, Raised):
                    self.recorder.possible_failures.append(leaving.kind)
                elif leaving.kind is ast.Return:
                    self.early_returns.append((leaving.value, certainty))
                jump = jump if isinstance(jump, Jump) and jump.kind is ast.Return else leaving
            else:
                outcomes.append([one.names for one in scopes])
        if not outcomes and jump:
            raise jump
        for one, *versions in zip(scopes, *reversed(outcomes), strict=True):
            one.names = _merged(versions, ways[-1][1] is Certainty.SURE)

    def _loop(
        self, node: ast.For | ast.While, turns: list[Callable[[], None]], scope: Scope
    ) -> None:
        for begin in turns:
            begin()
            try:
                self.run(node.body, scope)
            except Jump as jump:
                if jump.kind is ast.Break:
                    return
                if jump.kind is not ast.Continue:
                    raise
        self.run(node.orelse, scope)

    def guarded(self, names: set[str], work: Callable[[], None]) -> None:
        self.recorder.handlers.append(names)
        try:
            work()
        finally:
            self.recorder.handlers.pop()

    def _try(self, node: ast.Try | ast.TryStar, scope: Scope) -> None:
        handlers = [(_exception_names(handler.type), handler.body) for handler in node.handlers]
        failures = self.recorder.possible_failures
        known = len(failures)

        def if_a_package_is_absent() -> list[tuple[list[ast.stmt], Certainty]]:
            # Whether a package outside the inputs is installed, the inputs cannot tell.
            ways = [
                (body, Certainty.MAYBE)
                for names, body in handlers
                if any(catches(names, kind) for kind in failures[known:])
            ]
            if ways:
                del failures[known:]
            return [way for way in ways if not isinstance(way[0][-1], ast.Raise)]

        try:
            caught = {name for names, _ in handlers for name in names}
            self.guarded(caught, partial(self.run, node.body, scope))
        except Raised as raised:
            body = next((body for names, body in handlers if catches(names, raised.kind)), None)
            if body is None:
                raise
            self.run(body, scope)
        except Jump as jump:
            if not (ways := if_a_package_is_absent()):
                raise
            if jump.kind is ast.Return:
                self.early_returns.append((jump.value, Certainty.MAYBE))
            self._fork(ways, scope)
        else:
            ways = if_a_package_is_absent()
            self._fork([*ways, (node.orelse, Certainty.MAYBE if ways else Certainty.SURE)], scope)
        finally:
            self.run(node.finalbody, scope)

    def _with(self, items: list[ast.withitem], body: list[ast.stmt], scope: Scope) -> None:
        if not items:
            self.run(body, scope)
            return
        first = items[0]

        def inside(value: Value) -> None:
            if first.optional_vars:
                self.assign(first.optional_vars, value, scope)
            self._with(items[1:], body, scope)

        call = first.context_expr
        if isinstance(call, ast.Call) and _last_name(call.func) == "suppress":
            names = {name for arg in call.args for name in _exception_names(arg)}
            try:
                self.guarded(names, partial(inside, None))
            except Raised as raised:
                if not catches(names, raised.kind):
                    raise
        else:
            self.enter(self.evaluate(call, scope), inside)

    def _match(self, node: ast.Match, scope: Scope) -> None:
        subject = self.evaluate(node.subject, scope)
        ways: list[tuple[list[ast.stmt], Certainty]] = []
        for case in node.cases:
            fits = self._fits(case.pattern, subject, scope)
            if fits is True and not case.guard:
                self._fork([*ways, (case.body, Certainty(bool(ways)))], scope)
                return
            if fits is not False:
                ways.append((case.body, Certainty.MAYBE))
        self._fork([*ways, ([], Certainty.MAYBE)], scope)

    def _fits(self, pattern: ast.pattern, subject: Value, scope: Scope) -> Value:
        match pattern:
            case ast.MatchAs(pattern=None):
                return True
            case ast.MatchValue():
                return lift(operators.compare, ast.Eq, subject, self.evaluate(pattern.value, scope))
            case ast.MatchOr():
                fits = [self._fits(option, subject, scope) for option in pattern.patterns]
                return True in fits or either(fits)
        return UNKNOWN


def _merged(versions: list[dict[str, Value]], settled: bool) -> dict[str, Value]:
    merged = versions[0]
    for names in versions[1:]:
        for name, value in names.items():
            if merged.setdefault(name, value) is not value:
                merged[name] = either([merged[name], value], settled)
    return merged


def _last_name(node: ast.expr | None) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _exception_names(node: ast.expr | None) -> set[str]:
    if node is None:
        return {"BaseException"}
    return set(map(_last_name, node.elts if isinstance(node, ast.Tuple) else [node]))
