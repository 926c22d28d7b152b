"""What calls of the standard library, cffi and numpy do."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from packaging_tool.base.steps import Mode
from packaging_tool.model.python.events import Gap, Reason, SetFlags, outside_key
from packaging_tool.model.python.source.inventory import LOADER_WORDS, words_of
from packaging_tool.model.python.source.modules import WILDCARD
from packaging_tool.model.python.source.syntax import Syntax, UnreadableError

from . import effects, objects, stdlib
from .bodies import drained
from .escaping import escape, iterate
from .frame import Frame, Jump
from .imports import take_each
from .stdlib import OPENERS, last_part
from .values import (
    UNKNOWN,
    Arguments,
    External,
    Function,
    Instance,
    Item,
    Items,
    Module,
    Partial,
    Super,
    Table,
    Value,
    either,
    is_known,
    items_of,
    lift,
    options_of,
    text_of,
    truth,
)

_CALLBACKS = "<callbacks>"


def call(frame: Frame, name: str, given: Arguments) -> Value:
    for handler in (_call_loader, _call_importer, _call_builtin):
        if results := handler(frame, name, given):
            return results[0]
    if name in stdlib.HARMLESS:
        return given.get(1) if name == "typing.cast" else frame.unknown()
    function = frame.program.functions.get(name)
    if not function or given.has_more:
        return call_unknown(frame, given, may_import=name not in vars(builtins))
    values = [drained(frame, value) for value in given.positional]
    escape(frame, *given.keywords.values())
    result = frame.attempt(function, *values)
    if given.keywords.keys() & {"key", "reverse"}:  # the order is not known
        escape(frame, result)
    return result


def call_unknown(frame: Frame, given: Arguments, may_import: bool = True) -> Value:
    run = frame.run
    for value in given.values:
        if isinstance(value, str) and value.lower().startswith("select load_extension"):
            effects.open_library(frame, UNKNOWN, int(Mode.GLOBAL))
        elif value in LOADER_WORDS:  # as in `attrgetter("CDLL")`
            escape(frame, External(f"?.{value}"))
    escape(frame, *given.values)
    if may_import and run.subject and any(isinstance(event, SetFlags) for event in run.events):
        effects.import_unknown(frame)  # a callback, which runs with the flags set
    return frame.unknown()


def _call_loader(frame: Frame, name: str, given: Arguments) -> list[Value]:
    path = given.get(0, "name", "libpath", "path")
    match last_part(name):
        case "setdlopenflags":
            effects.set_flags(frame, given.get(0, default=UNKNOWN))
            return [None]
        case "getdlopenflags":
            return [effects.save_flags(frame)]
        case last if last in OPENERS:
            return [effects.open_library(frame, path, given.get(1, "mode", "flags", default=0))]
        case "LoadLibrary" | "cdll" | "pydll":
            return [effects.open_library(frame, path)]
        case "load_extension" if name.startswith(("?", "sqlite3", "apsw")):
            # SQLite opens it RTLD_GLOBAL, and adds the suffix if it must.
            path = lift(partial(_with_suffix, frame), path)
            return [effects.open_library(frame, path, int(Mode.GLOBAL))]
        case "load_library" if "ctypeslib" in name:
            path = lift(_numpy_path, given.get(0), given.get(1, "loader_path"))
            return [effects.open_library(frame, path)]
        case "find_library" if name.startswith("ctypes"):
            return [lift(partial(_find_library, frame), path)]
        case "LibraryLoader":
            return [Instance(names={"LoadLibrary": given.get(0)}, is_open=True)]
        case "FFI":
            return [External("cffi.FFI")]
    return []


def _find_library(frame: Frame, name: Value) -> Value:
    file, supposed = f"lib{text_of(name)}.so", frame.run.supposed
    if not supposed or supposed.target != outside_key(file):
        return either([None, file])
    supposed.site = supposed.site or frame.site
    return None if supposed.error else file


def _with_suffix(frame: Frame, path: Value) -> Value:
    text = text_of(path)
    return f"{text}.so" if frame.program.index.natives_at(f"{text}.so") else text


def _numpy_path(name: Value, folder: Value) -> Value:
    file = text_of(name) + ("" if ".so" in text_of(name) else f"{WILDCARD}.so")
    return f"{text_of(folder).removesuffix('/__init__.py')}/{file}"


def _call_importer(frame: Frame, name: str, given: Arguments) -> list[Value]:
    first = given.get(0, "name")
    match name:
        case "importlib.import_module":
            return [lift(partial(effects.import_module, frame), first, given.get(1, "package"))]
        case "__import__" | "importlib.__import__":
            return [lift(partial(_dunder_import, frame, given), first)]
        case "imp.load_module":  # as old SWIG does
            return [effects.import_module(frame, f".{last_part(text_of(first))}")]
        case "imp.load_dynamic" | "imp.load_source":
            return [lift(partial(effects.import_file, frame), given.get(1))]
        case "importlib.machinery.ExtensionFileLoader" | "importlib.machinery.SourceFileLoader":
            with frame.run.assuming(frame.uncertain()):
                lift(partial(effects.import_file, frame), given.get(1, "path"))
            return [UNKNOWN]
        case "importlib.util.spec_from_file_location":
            return [Instance(names={"origin": given.get(1, "location")}, is_open=True)]
        case "importlib.util.module_from_spec":
            origin = objects.attribute(frame, given.get(0, "spec"), "origin")
            return [lift(partial(effects.import_file, frame), origin)]
        case "runpy.run_path":
            return [lift(partial(effects.import_file, frame), first)]
        case "runpy.run_module" | "pkgutil.resolve_name" | "pydoc.locate" | "importlib.reload":
            effects.import_unknown(frame)
            return [frame.unknown()]
        case "compile":
            return [first]
        case "exec" | "eval" | "execfile":
            code = UNKNOWN if name == "execfile" else first
            return [lift(partial(_run_text, frame, name == "eval"), code)]
    return []


def _dunder_import(frame: Frame, given: Arguments, name: Value) -> Value:
    level = given.get(4, "level", default=0)
    module = "." * (min(level, 99) if isinstance(level, int) else 0) + text_of(name)
    imported = effects.import_module(frame, module)
    wanted = given.get(3, "fromlist")
    take_each(frame, imported, wanted)
    return imported if "." not in module or truth(wanted) is True else UNKNOWN


def _run_text(frame: Frame, is_expression: bool, code: Value) -> Value:
    text = text_of(code)
    calls_the_loader = not LOADER_WORDS.isdisjoint(words_of(text))
    if is_expression and not calls_the_loader:
        frame.program.unresolved_names.update(text.replace("(", " ").replace(".", " ").split())
        return frame.unknown()
    if is_known(text):
        with suppress(UnreadableError):
            syntax = Syntax(text)
            inner = replace(frame, syntax=syntax)
            if is_expression and isinstance(only := next(iter(syntax.tree.body), None), ast.Expr):
                return inner.evaluate(only.value)
            _execute_as_one_line(inner, syntax.tree)
            return None
    escape(frame, Table(frame.scope.module.names))
    # Code that is generated inside a function is usual, and defines other functions.
    is_listed = frame.program.is_of_interest(frame.scope.key)
    if calls_the_loader or (is_listed and not frame.run.stack):
        with frame.run.assuming(frame.uncertain(Reason.NOT_READ)):
            effects.set_flags(frame, UNKNOWN)
            effects.open_library(frame, UNKNOWN, UNKNOWN)
        frame.program.note_gap(
            Gap(frame.site, "runs code that cannot be worked out from the source", calls_the_loader)
        )
    return frame.unknown()


def _call_builtin(frame: Frame, name: str, given: Arguments) -> list[Value]:
    first, second = given.get(0), given.get(1)
    match name:
        case "os.getenv" | "os.environ.get":
            return [lift(partial(objects.variable, frame), first, given.get(1, "default"))]
        case "hasattr":
            return [lift(partial(objects.has_attribute, frame), first, second)]
        case "getattr":
            return [lift(partial(_getattr, frame, given.positional[2:]), first, second)]
        case "setattr":
            objects.set_attribute(frame, first, second, given.get(2))
            return [None]
        case "globals":
            return [Table(frame.scope.module.names, is_open=True)]
        case "vars" | "locals":
            names = objects.names_of(frame, first) if given.positional else None
            return [names or (UNKNOWN if given.positional else Table(frame.scope.names, True))]
        case "dict" if not given.positional:
            return [Table(dict(given.keywords.items()), given.has_more_keywords)]
        case "super" if frame.scope.owner:
            # The first of a method's variables is its first parameter.
            instance = next(iter(frame.scope.names.values()), UNKNOWN)
            return [Super(frame.scope.owner, instance)]
        case "bool":
            return [truth(first)]
        case "any" | "all":
            return [_any_or_all(iterate(frame, first), decisive=name == "any")]
        case "next":
            items = iterate(frame, first)
            sure = next((n for n, item in enumerate(items) if not item.uncertainty), len(items))
            candidates = [*(item.value for item in items), *given.positional[1:]][: sure + 1]
            escape(frame, first if isinstance(first, Items) else None)
            return [either(candidates or [UNKNOWN])]
        case "map" if len(given.positional) == 2:
            return [_mapped(frame, first, iterate(frame, second))]
        case "functools.partial" if given.positional:
            return [Partial(first, replace(given, positional=given.positional[1:]))]
        case "contextlib.ExitStack":
            callbacks = Items([])
            push = Partial(External("<push callback>"), Arguments([callbacks]))
            return [Instance(names={_CALLBACKS: callbacks, "callback": push}, is_open=True)]
        case "<push callback>" if isinstance(first, Items):
            callback = Partial(second, replace(given, positional=given.positional[2:]))
            return [objects.collection_method(frame, first, "append", Arguments([callback]))]
    return []


def unwind_stack(frame: Frame, manager: Instance) -> None:
    """Leave a `contextlib.ExitStack`."""
    callbacks = manager.names.get(_CALLBACKS, items_of([]))
    for callback, uncertainty in reversed(iterate(frame, callbacks)):
        with frame.run.assuming(uncertainty):
            frame.call(callback, Arguments())


def _getattr(frame: Frame, default: Sequence[Value], owner: Value, name: Value) -> Value:
    if isinstance(name, str) and is_known(name):
        exists = objects.has_attribute(frame, owner, name) if default else True
        if exists is False:
            return default[0]
        value = objects.attribute(frame, owner, name)
        is_sure = exists is True or (isinstance(owner, Instance) and name in owner.names)
        return value if is_sure else either([value, *default])
    if isinstance(owner, Module) and (names := objects.names_of(frame, owner)):
        frame.program.unresolved_names.update(map(str, names.names))
    elif owner in (External("ctypes"), External("_ctypes")):
        return either([External("ctypes.CDLL"), UNKNOWN])
    elif owner == External("sys") and frame.program.is_of_interest(frame.scope.key):
        return either([External("sys.setdlopenflags"), UNKNOWN])
    elif not isinstance(owner, Function):
        escape(frame, owner)
    return frame.unknown()


def _any_or_all(items: list[Item], decisive: bool) -> Value:
    if any(truth(value) is decisive and not uncertainty for value, uncertainty in items):
        return decisive
    truths = [option for value, _ in items for option in options_of(truth(value))]
    return either([not decisive, *truths])


def _mapped(frame: Frame, function: Value, items: list[Item]) -> Items:
    results = Items([])
    for value, uncertainty in items:
        with frame.run.assuming(uncertainty):
            results.members.append(Item(frame.call(function, Arguments([value])), uncertainty))
    return results


def _execute_as_one_line(frame: Frame, tree: ast.Module) -> None:
    """The statements of an `exec`, which all count as the line that holds it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.stmt):
            node.lineno = node.end_lineno = frame.line
    with suppress(Jump):
        frame.execute(tree.body)
