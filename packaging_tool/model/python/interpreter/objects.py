"""Look up and change variables, attributes and the members of collections."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from packaging_tool.inputs.model import SITE
from packaging_tool.model.python.source.inventory import LOADER_WORDS
from packaging_tool.model.python.source.modules import child_of

from . import operators, stdlib
from .escaping import escape, iterate
from .frame import Frame
from .stdlib import is_loader, may_load
from .values import (
    UNKNOWN,
    Arguments,
    Class,
    Either,
    External,
    Function,
    Imported,
    Instance,
    Item,
    Items,
    Key,
    Method,
    Module,
    Partial,
    Scope,
    Super,
    Table,
    Value,
    either,
    is_known,
    items_of,
    lift,
)

_ENVIRON = External("os.environ")
_VERSION_FIELDS = {"major": 0, "minor": 1}


def lookup(frame: Frame, name: str) -> Value:
    scope = frame.scope
    while name not in scope.names and scope.parent:
        scope = scope.parent
    if scope.parent:
        return resolved(frame, scope.names[name])
    found = _global(frame, scope, name)
    if found:
        return _as_others_may_leave_it(frame, scope.key, name, found[0])
    if name in vars(builtins) or name == "execfile":
        return External(name)
    return _by_name_alone(frame, name)


def bind(frame: Frame, name: str, value: Value) -> None:
    scope = frame.scope
    if name in scope.outer_names:
        while scope.parent and (scope is frame.scope or name not in scope.names):
            scope = scope.parent
    frame.run.store(scope.names, name, value)


def resolved(frame: Frame, value: Value) -> Value:
    if isinstance(value, Either):
        return lift(partial(resolved, frame), value)
    if isinstance(value, Imported):
        return attribute(frame, Module(value.key), value.name)
    return value


def _global(frame: Frame, scope: Scope, name: str) -> list[Value]:
    """The value of a module's variable, or nothing. Each `import *` is searched once."""
    pending, seen = [scope], {scope.key}
    while pending:
        current = pending.pop()
        if name in current.names:
            return [resolved(frame, current.names[name])]
        for star in current.stars:
            if isinstance(star, External):
                if has_attribute(frame, star, name) is True:
                    return [attribute(frame, star, name)]
            elif not frame.program.may_consult(frame.run, star.key):
                continue
            elif star.key not in seen and (inner := frame.program.scope(star.key)):
                seen.add(star.key)
                pending.append(inner)
    return []


def _as_others_may_leave_it(frame: Frame, key: str, name: str, value: Value) -> Value:
    """A setting may be changed by code that this import does not follow."""
    if isinstance(value, int | str) and frame.program.may_be_changed(frame.run, key, name):
        return either([value, UNKNOWN])
    return value


def _by_name_alone(frame: Frame, name: str) -> Value:
    """A name on something unknown may well be the loader's function or flag of that name."""
    frame.program.unresolved_names.add(name)
    frame.unknown()
    if name in LOADER_WORDS:
        return External(f"?.{name}")
    return stdlib.CONSTANTS.get(f"os.{name}", UNKNOWN) if name.startswith("RTLD_") else UNKNOWN


def attribute(frame: Frame, owner: Value, name: str) -> Value:
    match owner:
        case Either():
            return lift(lambda option: attribute(frame, option, name), owner)
        case External():
            return _external_attribute(frame, owner, name)
        case Module():
            found = _module_attribute(frame, owner.key, name)
            return found[0] if found else _computed_by_module(frame, owner.key, name)
        case Instance() | Class() if name == "__dict__":
            return Table(owner.names, is_open=True)
        case Instance() if name in owner.names:
            return _as_others_may_leave_it(frame, frame.scope.key, name, owner.names[name])
        case Instance() | Class() | Super():
            return _class_attribute(frame, owner, name)
        case PurePosixPath():
            part = operators.path_attribute(owner, name)
            return Method(owner, name) if part is None else part
        case Items(is_mutable=False) if name in _VERSION_FIELDS:
            return operators.element(owner, _VERSION_FIELDS[name])
        case str() | Items() | Table():
            return Method(owner, name)
        case Function() | Partial():
            escape(frame, owner)
    return _by_name_alone(frame, name)


def _external_attribute(frame: Frame, owner: External, name: str) -> Value:
    dotted = f"{owner.name}.{name}".removeprefix("builtins.")
    if dotted in stdlib.ABSENT:
        frame.fail("AttributeError")
    if dotted == "sys.version_info":
        return frame.program.version_info()
    if dotted in stdlib.CONSTANTS:
        return stdlib.CONSTANTS[dotted]
    if name.startswith("RTLD_"):
        return _by_name_alone(frame, name)
    if not _is_modelled(frame, dotted):
        frame.program.unresolved_names.add(name)
        frame.unknown()
    return External(dotted)


def has_attribute(frame: Frame, owner: Value, name: Value) -> Value:
    if isinstance(owner, External) and isinstance(name, str):
        dotted = f"{owner.name}.{name}"
        if dotted in stdlib.ABSENT:
            return False
        return True if dotted in stdlib.CONSTANTS or _is_modelled(frame, dotted) else UNKNOWN
    if isinstance(owner, Module) and isinstance(name, str) and is_known(name):
        if _module_attribute(frame, owner.key, name):
            return True
        scope = frame.program.scope(owner.key) if frame.program.is_evaluated(owner.key) else None
        if scope and not scope.stars and "__getattr__" not in scope.names:
            return False
    return UNKNOWN


def _module_attribute(frame: Frame, key: str, name: str) -> list[Value]:
    program = frame.program
    index, child = program.index, child_of(key, name)
    if name == "__spec__":
        return [stdlib.specification(index, key)]
    if name == "__file__":
        return [index.path(key)]
    if name == "__path__":
        return [items_of([f"{SITE}/{key}"])]
    if child in index and not program.may_rebind(key, name):
        return [Module(child)]
    scope = program.scope(key) if program.may_consult(frame.run, key) else None
    if scope and name == "__dict__":
        return [Table(scope.names, is_open=True)]
    if scope and (key, name) not in program.resolving:
        program.resolving.add((key, name))
        try:
            if found := _global(frame, scope, name):
                return [_as_others_may_leave_it(frame, key, name, found[0])]
        finally:
            program.resolving.discard((key, name))
    return [Module(child)] if child in index else []


def _computed_by_module(frame: Frame, key: str, name: str) -> Value:
    scope = frame.program.scope(key) if frame.program.is_evaluated(key) else None
    if scope and "__getattr__" in scope.names:
        return frame.call(resolved(frame, scope.names["__getattr__"]), Arguments([name]))
    return _by_name_alone(frame, name)


def ancestors(kind: Value) -> Iterator[Value]:
    """A class and its bases, nearest first."""
    order = [kind]
    for current in order:
        yield current
        if isinstance(current, Class):
            order += [base for base in current.bases if base not in order]


def class_variables(kind: Class) -> Iterator[tuple[Key, Value]]:
    """Those of a class and of its bases, nearest first."""
    for ancestor in ancestors(kind):
        if isinstance(ancestor, Class):
            yield from ancestor.names.items()


def _class_attribute(frame: Frame, owner: Instance | Class | Super, name: str) -> Value:
    subject = owner.instance if isinstance(owner, Super) else owner
    kind = subject.kind if isinstance(subject, Instance) else subject
    order = list(ancestors(owner.after))[1:] if isinstance(owner, Super) else ancestors(kind)
    fallback: Value = None
    for current in order:
        if isinstance(current, Class) and name in current.names:
            value = resolved(frame, current.names[name])
            value = _as_others_may_leave_it(frame, frame.scope.key, name, value)
            return lift(lambda option: _bound(frame, option, subject, kind), value)
        if isinstance(current, Class):
            fallback = fallback or current.names.get("__getattr__")
        elif name == "__init__" and is_loader(current):
            return Partial(current, Arguments()) if isinstance(subject, Instance) else UNKNOWN
    if name == "__class__" and isinstance(subject, Instance):
        return kind or UNKNOWN
    if fallback and isinstance(owner, Instance) and not name.startswith("__"):
        return frame.call(fallback, Arguments([owner, name]))
    return _by_name_alone(frame, name)


def _bound(frame: Frame, value: Value, subject: Value, kind: Value) -> Value:
    if not isinstance(value, Function) or value.kind == "staticmethod":
        return value
    if value.kind == "classmethod":
        return Partial(value, Arguments([kind]))
    if isinstance(subject, Class):
        return value
    if value.kind.endswith("property"):
        return frame.call(value, Arguments([subject]))
    return Partial(value, Arguments([subject]))


def names_of(frame: Frame, owner: Value) -> Table | None:
    """The attributes of an object, as `vars` gives them."""
    if isinstance(owner, Instance | Class):
        return Table(owner.names, is_open=True)
    if isinstance(owner, Module) and frame.program.may_consult(frame.run, owner.key):
        scope = frame.program.scope(owner.key)
        return Table(scope.names, is_open=True) if scope else None
    return None


def set_attribute(frame: Frame, owner: Value, name: Value, value: Value) -> None:
    if isinstance(owner, Either):
        lift(lambda option: set_item(frame, names_of(frame, option), name, value, True), owner)
    else:
        set_item(frame, names_of(frame, owner), name, value)


def subscript(frame: Frame, owner: Value, key: Value) -> Value:
    match owner:
        case Table() if isinstance(key, str | int | None) and is_known(key):
            if key in owner.names:
                return resolved(frame, owner.names[key])
            if not owner.is_open:
                frame.fail("KeyError")
        case Table():
            frame.may_fail("KeyError")
            values = [resolved(frame, value) for value in list(owner.names.values())]
            return either([*values, UNKNOWN] if owner.is_open or not values else values)
        case Items():
            return operators.element(owner, key)
        case str() if isinstance(key, int) and is_known(owner):
            return owner[key]
        case External("os.environ"):
            frame.may_fail("KeyError")
            return UNKNOWN
        case External("sys.modules") if isinstance(key, str):
            found = frame.program.index.find(key)
            return External(key) if found is None else Module(found)
        case External() if is_loader(owner):  # `cdll["name"]`
            return frame.call(External("ctypes.cdll.LoadLibrary"), Arguments([key]))
        case Instance():
            return frame.call(attribute(frame, owner, "__getitem__"), Arguments([key]))
    return _by_name_alone(frame, key) if isinstance(key, str) else frame.unknown()


def set_item(frame: Frame, owner: Value, key: Value, value: Value, maybe: bool = False) -> Value:
    if isinstance(owner, Table) and isinstance(key, str | int | None) and is_known(key):
        if maybe:
            value = either([owner.names.get(key, UNKNOWN), value])
        frame.run.store(owner.names, key, value)
        owner.is_open |= maybe or bool(frame.run.conditions)
    else:
        escape(frame, owner if isinstance(owner, Table | Items | Either) else None, value)
    return None


def contains(frame: Frame, container: Value, item: Value) -> Value:
    if container == _ENVIRON:
        return lift(lambda value: value is not None, variable(frame, item))
    return operators.contains(container, item)


def variable(frame: Frame, name: Value, default: Value = None) -> Value:
    """An environment variable's value. One that nothing near sets is taken to be unset."""
    if not isinstance(name, str) or not is_known(name) or name in stdlib.COMMON_VARIABLES:
        return either([default, UNKNOWN])
    if frame.program.inventory.may_set_variable(frame.scope.key, name):
        return either([default, UNKNOWN])
    return either([default], [UNKNOWN], name)


def collection_method(frame: Frame, owner: Items | Table, name: str, given: Arguments) -> Value:
    uncertainty = max(frame.run.conditions, key=lambda doubt: doubt.certainty, default=None)
    first, second = given.get(0), given.get(1)
    match owner, name:
        case Items(), "append" | "add":
            owner.members.append(Item(first, uncertainty))
        case Items(), "insert" if first == 0:
            owner.members.insert(0, Item(second, uncertainty))
        case Items(), "extend":
            for value, doubt in iterate(frame, first):
                owner.members.append(Item(value, uncertainty or doubt))
        case Items(), "copy":
            return Items(list(owner.members), is_open=owner.is_open)
        case Table(), "copy":
            return Table(dict(owner.names), owner.is_open)
        case Table(), "get":
            return lift(lambda key: _get(frame, owner, key, second), first)
        case Table(), "keys" | "values" | "items":
            doubt = frame.uncertain() if owner.is_open else None
            pairs = [(key, resolved(frame, value)) for key, value in list(owner.names.items())]
            views = {"keys": lambda pair: pair[0], "values": lambda pair: pair[1]}
            members = [Item(views.get(name, items_of)(pair), doubt) for pair in pairs]
            return Items(members, is_open=owner.is_open)
        case Table(), "setdefault" if is_known(first):
            value = _get(frame, owner, first, second)
            set_item(frame, owner, first, value)
            return value
        case Table(), "update" if not given.has_more_keywords and not given.positional:
            for key, value in given.keywords.items():
                set_item(frame, owner, key, value)
        case _:
            held = owner.values if isinstance(owner, Items) else list(owner.names.values())
            escape(frame, owner, *given.values)
            return either([*held, frame.unknown()]) if name == "pop" else frame.unknown()
    return None


def _get(frame: Frame, table: Table, key: Value, default: Value) -> Value:
    if not isinstance(key, str | int | None) or not is_known(key):
        return either([default, *table.names.values(), UNKNOWN if table.is_open else default])
    if key in table.names:
        value = resolved(frame, table.names[key])
        return either([value, default]) if table.is_open else value
    return either([default, UNKNOWN]) if table.is_open else default


def _is_modelled(frame: Frame, name: str) -> bool:
    is_known_name = name in frame.program.functions or name in ("sys.getdlopenflags", "os.path")
    return is_known_name or may_load(name)
