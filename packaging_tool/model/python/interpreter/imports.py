"""`import` statements, and the names that they bind."""

import ast
from contextlib import suppress

from packaging_tool.model.python.source.modules import child_of

from . import effects, objects
from .frame import Frame, Jump
from .values import External, Imported, Items, Module, Value


def import_whole(frame: Frame, alias: ast.alias) -> None:
    module = _checked(frame, effects.import_module(frame, alias.name))
    if alias.asname:
        objects.bind(frame, alias.asname, module)
    else:
        top = alias.name.partition(".")[0]
        key = effects.resolve(frame, top)
        objects.bind(frame, top, External(top) if key is None else Module(key))


def import_from(frame: Frame, node: ast.ImportFrom) -> None:
    module = _checked(frame, effects.import_module(frame, "." * node.level + (node.module or "")))
    for alias in node.names:
        if alias.name != "*":
            objects.bind(frame, alias.asname or alias.name, take(frame, module, alias.name))
        elif isinstance(module, Module | External):
            if isinstance(module, Module) and frame.program.index.is_package(module.key):
                public = objects.attribute(frame, module, "__all__")
                take_each(frame, module, public)
            frame.scope.stars.append(module)


def take_each(frame: Frame, module: Value, names: Value) -> None:
    """Import the submodules that `__all__` or a `fromlist` names."""
    if isinstance(names, Items):
        for name in names.values:
            if isinstance(name, str) and name != "*":
                with suppress(Jump):
                    take(frame, module, name)


def take(frame: Frame, module: Value, name: str) -> Value:
    """`from module import name`."""
    program = frame.program
    if not isinstance(module, Module):
        if objects.has_attribute(frame, module, name) is False:
            frame.fail("ImportError")
        return objects.attribute(frame, module, name)
    child = child_of(module.key, name)
    if child in program.index:
        submodule = _checked(frame, effects.import_key(frame, child))
        is_rebound = module.key != frame.scope.key and program.may_rebind(module.key, name)
        return Imported(module.key, name) if is_rebound else submodule
    supposed = frame.run.supposed
    is_supposed = supposed and (child == supposed.target or child in supposed.also)
    if is_supposed and objects.has_attribute(frame, module, name) is not True:
        frame.meet([child])
    if frame.run.is_caught("ImportError") and objects.has_attribute(frame, module, name) is False:
        frame.fail("ImportError")
    if program.is_of_interest(module.key):  # it may compute the name, and load as it does
        return objects.attribute(frame, module, name)
    return Imported(module.key, name)


def _checked(frame: Frame, module: Value) -> Value:
    """Pass on what a module's import raises, if the importer allows for that."""
    if not isinstance(module, Module) or module.key not in frame.program.index.sources:
        return module
    if module.key in frame.program.index.lineage(frame.run.key):
        return module  # its import has begun already
    if frame.run.is_shallow or frame.run.supposed or not frame.run.is_caught("ImportError"):
        frame.unknown()
        return module
    raised, risks = frame.program.failures(module.key)
    if raised:
        frame.fail(raised)
    if "ImportError" in risks:
        frame.may_fail("ImportError")
    frame.run.risks += risks
    return module
