"""Turn each module into its events, following calls and context managers."""

import ast
import functools
from collections.abc import Callable, Collection
from contextlib import suppress

from ..inputs.model import SITE
from . import operators, stdlib
from .effects import Raised, Recorder
from .events import Certainty, Event
from .expressions import MOST_ITERATIONS, known_items
from .modules import ModuleIndex, parent_of
from .statements import Executor, Jump
from .values import (
    UNKNOWN,
    Class,
    Either,
    External,
    Function,
    Generator,
    Instance,
    Method,
    Partial,
    Scope,
    Value,
    either,
    lift,
    truth,
)

MOST_CALL_DEPTH = 12
MOST_STEPS = 100_000  # expressions for one module; past that, calls and loops are not followed
_QUICK_LOOK = 100  # expressions for one statement, in functions that lead to no loader call
_MOST_NESTED_MODULES = 12
_OPENERS = {
    *(f"ctypes.{name}" for name in ("CDLL", "PyDLL", "cdll.LoadLibrary", "pydll.LoadLibrary")),
    *("ctypes._dlopen", "_ctypes.dlopen", "cffi.FFI.dlopen"),
}
_SET_FLAGS = External("sys.setdlopenflags")


class Interpreter(Executor):
    def __init__(
        self,
        index: ModuleIndex,
        tree: Callable[[str], ast.Module | None],
        steering: Collection[str],
        looks_elsewhere: bool,
    ) -> None:
        """Unless it `looks_elsewhere`, names from other modules are unknown, and cost no parse."""
        super().__init__(index)
        self._tree, self._steering = tree, steering
        self._most_nested = _MOST_NESTED_MODULES if looks_elsewhere else 1
        self._functions = stdlib.functions(index)
        self._scopes: dict[str, Scope | None] = {}
        self._events: dict[str, list[Event]] = {}
        self._is_generator = functools.cache(_has_yield)
        self._imports = functools.cache(_has_import)
        self._yield_handlers: list[Callable[[Value], None]] = []
        self._nesting = 0
        self.recorder = Recorder(index, self._tree)
        self.early_returns = []

    def events(self, key: str) -> list[Event]:
        self.module_scope(key)
        return self._events.get(key, [])

    def module_scope(self, key: str) -> Scope | None:
        if key not in self._scopes and self._nesting < self._most_nested:
            tree = self._tree(key)
            self._scopes[key] = scope = Scope(key, names=self._dunders(key)) if tree else None
            if tree and scope:
                self._run_module(tree, scope)
        return self._scopes.get(key)

    def _dunders(self, key: str) -> dict[str, Value]:
        file, name = f"{SITE}/{self.index.sources[key]}", self.index.name(key)
        package = name if self.index.is_package(key) else self.index.name(parent_of(key))
        return {
            "__file__": file,
            "__name__": name,
            "__package__": package,
            "__path__": [parent_of(file)],
            "__spec__": Instance(None, {"origin": file, "name": name, "parent": package}),
        }

    def _run_module(self, tree: ast.Module, scope: Scope) -> None:
        outer = self.recorder, self.early_returns, self._yield_handlers
        self.recorder = Recorder(self.index, self._tree, callers=[scope.key])
        self.early_returns, self._yield_handlers = [], []
        self._events[scope.key] = self.recorder.events
        self._nesting += 1
        for statement in tree.body:
            self.recorder.statement_start = self.recorder.steps
            try:
                self.run([statement], scope)
            except Jump as jump:
                scope.names["<raises>"] = jump.value if jump.kind is ast.Raise else None
            except RecursionError:
                continue  # a statement nested past all use; the others still count
        self._nesting -= 1
        self.recorder, self.early_returns, self._yield_handlers = outer

    def follows_decorators(self, key: str) -> bool:
        return key in self._steering

    def is_modelled(self, name: str) -> bool:
        return name in self._functions or name in _OPENERS or name.endswith("etdlopenflags")

    def iterate(self, value: Value) -> list[Value]:
        if self.recorder.steps > MOST_STEPS:
            return [UNKNOWN]
        if isinstance(value, Generator):
            items: list[Value] = []
            self._run_generator(value, items.append)
            return items[:MOST_ITERATIONS]
        if isinstance(value, Either):
            options = value.options[:1] if value.settled else value.options
            return [item for option in options for item in self.iterate(option)]
        known = known_items(value)
        return [UNKNOWN] if known is None else known

    def on_yield(self, value: Value) -> None:
        if self._yield_handlers:
            handler = self._yield_handlers.pop()
            try:
                handler(value)
            finally:
                self._yield_handlers.append(handler)

    def enter(self, manager: Value, body: Callable[[Value], None]) -> None:
        if isinstance(manager, Generator):
            self._enter_generator(manager, body)
        elif isinstance(manager, Instance):
            value = self.call(self.attribute(manager, "__enter__"), [], {})
            try:
                body(value if manager.kind else manager)
            finally:
                self.call(self.attribute(manager, "__exit__"), [None] * 3, {})
                for callback in reversed(manager.names.get("<callbacks>", [])):
                    self.call(callback, [], {})
        else:
            body(manager)

    def _enter_generator(self, manager: Generator, body: Callable[[Value], None]) -> None:
        recorder = self.recorder
        callers, returns, certainty = list(recorder.callers), self.early_returns, recorder.certainty
        entered = False
        jumps: list[Jump] = []

        def inside(value: Value) -> None:
            nonlocal entered
            if entered and recorder.certainty == certainty:
                return
            entered = recorder.certainty == certainty
            inner = recorder.callers, self.early_returns
            recorder.callers, self.early_returns = list(callers), returns
            try:
                body(value)
            except Jump as jump:
                jumps.append(jump)  # leaves the `with`, not the generator
            finally:
                recorder.callers, self.early_returns = inner

        self._run_generator(manager, inside)
        if not entered:
            inside(UNKNOWN)
        if jumps:
            raise jumps[-1]

    def _run_generator(self, generator: Generator, handler: Callable[[Value], None]) -> None:
        self._yield_handlers.append(handler)
        try:
            self._run_body(generator.body, generator.scope)
        finally:
            self._yield_handlers.pop()

    def call(self, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
        match callee:
            case Function():
                return self._call_function(callee, args, keywords)
            case Partial():
                return self.call(callee.function, [*callee.args, *args], callee.keywords | keywords)
            case Class():
                instance = Instance(callee)
                self.call(self.attribute(instance, "__init__"), args, keywords)
                return instance
            case Method(owner=str(template), name="format"):
                return lift(lambda *args: operators.format_string(template, args, keywords), *args)
            case Method():
                return lift(operators.call_method, self.index, callee.name, callee.owner, *args)
            case External():
                return self._call_external(callee.name, args, keywords)
            case Either():
                return self._call_each(callee, args, keywords)
        return self._call_unknown(args)

    def _call_each(self, callee: Either, args: list[Value], keywords: dict[str, Value]) -> Value:
        results = []
        for position, option in enumerate(callee.options):
            usual = Certainty.UNLIKELY if position else Certainty.SURE
            with self.recorder.at_most(usual if callee.settled else Certainty.MAYBE):
                results.append(self.call(option, args, keywords))
        return either(results, callee.settled)

    def _call_unknown(self, args: list[Value]) -> Value:
        if any(isinstance(arg, External) and arg == _SET_FLAGS for arg in args):
            self.recorder.set_flags(UNKNOWN)
        return UNKNOWN

    def _call_external(self, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
        recorder = self.recorder

        def argument(position: int, *names: str, default: Value = None) -> Value:
            named = (keywords[name] for name in names if name in keywords)
            return args[position] if position < len(args) else next(named, default)

        match name:
            case _ if name in _OPENERS:
                mode = argument(1, "mode", "flags", default=0)
                return recorder.open_library(argument(0, "name"), mode)
            case "numpy.ctypeslib.load_library":
                return recorder.open_numpy_library(argument(0), argument(1, "loader_path"))
            case "sys.getdlopenflags":
                return recorder.save_flags()
            case "sys.setdlopenflags":
                recorder.set_flags(argument(0))
                return None
            case "importlib.import_module":
                return lift(recorder.import_module, argument(0, "name"), argument(1, "package"))
            case "__import__" if isinstance(module := argument(0, "name"), str):
                level = argument(4, "level", default=0)
                module = "." * (min(level, 99) if isinstance(level, int) else 0) + module
                for child in known_items(argument(3, "fromlist")) or ():
                    with suppress(Raised):
                        recorder.import_module(f"{module.removesuffix('.') or ''}.{child}")
                imported = recorder.import_module(module)
                return imported if "." not in module else UNKNOWN
            case "imp.load_module" if isinstance(module := argument(0), str):  # as old SWIG does
                return recorder.import_module(f".{module.rpartition('.')[2]}")
            case "imp.load_dynamic":
                return lift(recorder.import_file, argument(1))
            case "importlib.util.spec_from_file_location":
                return Instance(None, {"origin": argument(1, "location")})
            case "importlib.util.module_from_spec":
                return lift(recorder.import_file, self.attribute(argument(0, "spec"), "origin"))
            case "hasattr":
                return lift(self.has_attribute, *args)
            case "getattr" if len(args) > 1 and isinstance(args[1], str):
                missing = len(args) > 2 and self.has_attribute(args[0], args[1]) is False
                return args[2] if missing else self.attribute(args[0], args[1])
            case "bool":
                return truth(argument(0))
            case "any" | "all":
                truths = [truth(item) for item in self.iterate(argument(0))]
                decisive = name == "any"
                return decisive if decisive in truths else either([not decisive, *truths])
            case "functools.partial" if args:
                return Partial(args[0], tuple(args[1:]), keywords)
            case "cffi.FFI":
                return External(name)
            case "contextlib.ExitStack":
                callbacks: list[Value] = []
                push = Partial(External("<push callback>"), (callbacks,))
                return Instance(None, {"<callbacks>": callbacks, "callback": push})
            case "<push callback>" if len(args) > 1:
                args[0].append(Partial(args[1], tuple(args[2:]), keywords))
                return None
            case _ if name in self._functions:
                defaults = [keywords["default"]] if "default" in keywords else []
                return lift(self._functions[name], *args, *defaults)
        return self._call_unknown(args)

    def _call_function(
        self, function: Function, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if not self._is_worth_following(function):
            return UNKNOWN
        node = function.node
        scope = Scope(
            function.scope.key, function.scope, self._parameters(function, args, keywords)
        )
        if isinstance(node, ast.Lambda):
            return self._run_body([ast.copy_location(ast.Return(node.body), node)], scope)
        if self._is_generator(node):
            return Generator(node.body, scope)
        results = []

        def inside(managers: tuple[Value, ...], _: Value = None) -> None:
            if managers:
                self.enter(managers[-1], functools.partial(inside, managers[:-1]))
            else:
                results.append(self._run_body(node.body, scope))

        inside(function.within)
        return either(results)

    def _is_worth_following(self, function: Function) -> bool:
        recorder = self.recorder
        if len(recorder.callers) > MOST_CALL_DEPTH or recorder.steps > MOST_STEPS:
            return False
        spent = recorder.steps - recorder.statement_start
        if function.scope.key in self._steering or recorder.callers[-1] in self._steering:
            return spent < MOST_STEPS // 10
        # Anything else can only compute a condition, or import something.
        return spent < (_QUICK_LOOK * 10 if self._imports(function.node) else _QUICK_LOOK)

    def _parameters(
        self, function: Function, args: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        signature = function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        named = [parameter.arg for parameter in signature.kwonlyargs]
        values = dict(zip(positional, args, strict=False))
        values |= {name: keywords[name] for name in (*positional, *named) if name in keywords}
        defaults: dict[str, ast.expr | None] = {
            **dict(zip(reversed(positional), reversed(signature.defaults), strict=False)),
            **dict(zip(named, signature.kw_defaults, strict=True)),
        }
        for name in (*positional, *named):
            if name not in values:
                default = defaults.get(name)
                values[name] = self.evaluate(default, function.scope) if default else UNKNOWN
        if signature.vararg:
            values[signature.vararg.arg] = tuple(args[len(positional) :])
        if signature.kwarg:
            values[signature.kwarg.arg] = {k: v for k, v in keywords.items() if k not in values}
        return values

    def _run_body(self, body: list[ast.stmt], scope: Scope) -> Value:
        if len(self.recorder.callers) > MOST_CALL_DEPTH:
            return UNKNOWN
        outer_returns, self.early_returns = self.early_returns, []
        self.recorder.callers.append(scope.key)
        results: list[Value] = [None]
        try:
            self.run(body, scope)
        except Jump as jump:
            results = [jump.value] if jump.kind is ast.Return else []
        finally:
            self.recorder.callers.pop()
            early, self.early_returns = self.early_returns, outer_returns
        settled = bool(results) and all(certainty is Certainty.UNLIKELY for _, certainty in early)
        return either(results + [value for value, _ in early], settled)


def _has_import(function: ast.AST) -> bool:
    return any(
        isinstance(node, ast.Import | ast.ImportFrom)
        or getattr(node, "attr", getattr(node, "id", "")) in ("import_module", "__import__")
        for node in ast.walk(function)
    )


def _has_yield(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return False
