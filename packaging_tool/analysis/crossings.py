"""Calls that hand a library's objects from the code of one copy to that of another."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging_tool.base.wording import demangled
from packaging_tool.elf.mangling import mangled_scope
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, compiled
from packaging_tool.model.loader.objects import LoadedObject

from .knowledge import Knowledge


class Call(NamedTuple):
    """A reference to a function whose parameters have a library's types."""

    caller: Binary
    function: str
    provider: Binary


def first_taking_its_objects(library: Library, symbols: Iterable[str]) -> str | None:
    """A function with a parameter that only the copy that made it can work on."""
    scopes = [mangled_scope(namespace) for namespace in library.namespaces]
    named = (name for name in symbols if any(scope in name for scope in scopes))
    return next((name for name in sorted(named) if _has_such_a_parameter(library, name)), None)


def _has_such_a_parameter(library: Library, symbol: str) -> bool:
    parameters = demangled(symbol).partition("(")[2]
    types = re.findall(rf"(?<![\w:])(?:{'|'.join(library.namespaces)})::(\w+)", parameters)
    return not all(map(compiled(library.plain_types).fullmatch, types))


def call_of(library: Library, loaded: LoadedObject, provider: Binary) -> Call | None:
    """The first such call from one file to another."""
    names = filter(loaded.file.symbols.imports.__contains__, loaded.bindings.foreign[provider])
    function = first_taking_its_objects(library, names)
    return Call(loaded.file, function, provider) if function else None


def copy_used_by(library: Library, loaded: LoadedObject, knowledge: Knowledge) -> Binary | None:
    """The file itself if it holds a copy, and else the one that it borrows from."""
    lenders = (
        provider
        for provider, names in loaded.bindings.foreign.items()
        if any(map(library.owns, names))
    )
    holders = (file for file in (loaded.file, *lenders) if library.name in knowledge.copies(file))
    return next(holders, None)
