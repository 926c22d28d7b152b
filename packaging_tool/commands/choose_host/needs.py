"""What a registration's objects need from the file that hosts them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.inputs.build_trees.archives import archive_index
from packaging_tool.inputs.build_trees.objects import ObjectFile, read_objects
from packaging_tool.known import system
from packaging_tool.known.catalogue import Library, libraries, library_of


@dataclass(frozen=True)
class Needs:
    """The undefined symbols of a registration's objects, by who could provide them."""

    machine: str
    bundled: dict[Library, list[str]]  # of LLVM or MLIR, which a host can be linked with
    others: list[str]  # the registry's symbols, which an input must define
    initialised: frozenset[str]  # defined by the objects that have static initialisers


def read_needs(
    paths: Sequence[Path], archives: Sequence[Path], is_exported: Callable[[str], bool]
) -> Needs:
    """`archives` give up members as in a link, but for what a shared library has."""
    objects = [member for path in paths for member in read_objects(path)]
    if not objects:
        raise InputError(f"{paths[0]}: the archive holds no objects")
    objects += _members_for(objects, archives, is_exported)
    defined = {name for member in objects for name in member.defined}
    wanted = {name for member in objects for name in member.wanted}
    initialised = {name for member in objects if member.has_initialisers for name in member.strong}
    bundled: dict[Library, list[str]] = {}
    others = []
    for name in sorted(wanted - defined):
        library = library_of(name)
        if library and library.copy:
            bundled.setdefault(library, []).append(name)
        elif not _is_always_there(name, library):
            others.append(name)
    return Needs(objects[0].machine, bundled, others, frozenset(initialised))


def _members_for(
    objects: list[ObjectFile], archives: Sequence[Path], is_exported: Callable[[str], bool]
) -> list[ObjectFile]:
    holders = {name: path for path in reversed(archives) for name in archive_index(path)}
    members, linked = functools.cache(read_objects), list(objects)
    defined = {name for member in objects for name in member.defined}
    for current in linked:
        for name in sorted(current.wanted):
            if name in holders and name not in defined and not is_exported(name):
                for member in [
                    member for member in members(holders[name]) if name in member.defined
                ][:1]:
                    linked.append(member)
                    defined |= member.defined
    return linked[len(objects) :]


def _is_always_there(name: str, library: Library | None) -> bool:
    if system.is_from_python(name) or system.is_always_linked(name) or (library and library.system):
        return True
    sonames = [
        system.C_LIBRARY,
        *(library.system.soname for library in libraries().values() if library.system),
    ]
    return any(name in system.system_library(soname).symbols.exports for soname in sonames)
