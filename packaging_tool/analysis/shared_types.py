"""Which C++ types several modules bind under one registry key."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import TypeRegistry

from .context import Context
from .knowledge import Knowledge
from .type_keys import LARGE, mentioned_types, takes_from_a_library

if TYPE_CHECKING:
    from .bound_types import BoundType

_FEW_MODULES = 24  # whose code is quicker to read than a large file is to search


def suspects(knowledge: Knowledge, files: list[Binary], types: TypeRegistry) -> list[Binary]:
    """The files that may bind a type that another binds too, smallest first.

    Most modules share no type with any other, which their data tells without their code.
    """
    names = _type_names(knowledge, sorted(files, key=lambda file: file.elf.size), types)
    in_larger = Counter(name for some in names.values() for name in some)
    holders: dict[str, list[Binary]] = {}
    for file, its_names in names.items():
        in_larger.subtract(its_names)
        smaller = dict.fromkeys(other for name in its_names for other in holders.get(name, ()))
        if any(in_larger[name] for name in its_names) or any(
            knowledge.bound_types(other).among(types, its_names) for other in smaller
        ):
            for name in knowledge.bound_types(file).candidates(types):
                holders.setdefault(name, []).append(file)
    shared = {file for sharers in holders.values() if len(sharers) > 1 for file in sharers}
    return [file for file in names if file in shared]


def _type_names(
    knowledge: Knowledge, files: list[Binary], types: TypeRegistry
) -> dict[Binary, set[str]]:
    """For each file, at least the types that it shares with a smaller one or might bind."""
    names: dict[Binary, set[str]] = {}
    for file in files:
        found = None
        if file is files[-1] and file.elf.size > LARGE:
            wanted = set[str]().union(*names.values())
            if wanted and len(files) <= _FEW_MODULES:
                bound = (knowledge.bound_types(other).candidates(types) for other in files[:-1])
                wanted.intersection_update(set[str]().union(*bound))
            found = mentioned_types(file, wanted)
        if found is None:
            found = knowledge.type_names(file, types)
        if found is None:
            found = set(knowledge.bound_types(file).candidates(types))
        names[file] = found
    return names


def bound_twice(
    knowledge: Knowledge, smallest_first: list[Binary], types: TypeRegistry
) -> Iterator[dict[Binary, list[BoundType]]]:
    """Each pair of files that bind the same types, with how each does so."""
    candidates = {file: knowledge.bound_types(file).candidates(types) for file in smallest_first}
    in_larger = Counter(name for names in candidates.values() for name in names)
    binders: dict[str, dict[Binary, BoundType]] = {}
    for file, names in candidates.items():
        in_larger.subtract(names.keys())
        wanted = {name for name in names if in_larger[name] or name in binders}
        for name, bound in knowledge.bound_types(file).among(types, wanted).items():
            binders.setdefault(name, {})[file] = bound
    pairs: dict[tuple[Binary, ...], dict[Binary, list[BoundType]]] = {}
    for ways in binders.values():
        for pair in itertools.combinations(ways, 2):
            for file in pair:
                pairs.setdefault(pair, {}).setdefault(file, []).append(ways[file])
    return iter(pairs.values())


def registry_key(context: Context, file: Binary, types: TypeRegistry) -> str | None:
    """The key that a library formats from an ABI tag and a domain. None if either is unknown."""
    holder, routes = file, context.scenarios.loading(file)
    if routes and (imported := takes_from_a_library(file, types)):
        holder = routes[0].process.provider(file, imported[0]) or file  # which has the tag
    if not can_read_code(holder.elf):
        return None
    tag = context.knowledge.bound_types(holder).tag(types)
    domain = context.knowledge.bound_types(file).domain(types)
    return None if tag is None or domain is None else types.key_format % (tag, domain)


def binding_module(context: Context, file: Binary, bound: list[BoundType]) -> Binary | None:
    """The module whose import is seen to bind one of the types. One library may serve several."""
    code = context.knowledge.bound_types(file)
    if file.entry_points:
        return (
            file
            if any(code.is_reached(kind.function, file.entry_points) for kind in bound)
            else None
        )
    for user in filter(lambda user: user.entry_points, context.borrowers(file)):
        called = common(user.symbols.imports, file.symbols.exports)
        entries = [name for name in sorted(called) if not file.symbols.definition(name).is_data]
        if any(code.is_reached(kind.function, entries) for kind in bound):
            return user
    return None
