"""Which of a file's exports must become hidden or protected to end a clash."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.lookups import (
    looked_up_by_name,
    may_be_its_api,
)
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.wording import count
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import GLOBAL
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, libraries, library_of
from packaging_tool.known.system import is_interposed_by_design, system_library
from packaging_tool.model.loader.binding import FIRST_GLIBC_THAT_HIDES
from packaging_tool.model.python.source.modules import top_of
from packaging_tool.model.scenarios.plugins import interfaces_of
from packaging_tool.model.scenarios.view import Scenarios


@dataclass(frozen=True)
class VisibilityChange:
    """What a repair does to one file's symbols."""

    file: Binary
    hidden: frozenset[str] = frozenset()
    # Others need these, so they stay exported but cannot be taken over.
    protected: frozenset[str] = frozenset()
    libraries: frozenset[Library] = frozenset()
    # ld refuses to link against a file with local symbols among its global ones. So they are made
    # local only for a loader that would ignore their visibility.
    makes_local: bool = False

    def __or__(self, other: "VisibilityChange") -> "VisibilityChange":
        protected = self.protected | other.protected
        return VisibilityChange(
            self.file,
            (self.hidden | other.hidden) - protected,
            protected,
            self.libraries | other.libraries,
            self.makes_local or other.makes_local,
        )

    def __bool__(self) -> bool:
        return bool(self.hidden or self.protected)

    @functools.cached_property
    def applied(self) -> Binary:
        """The file as the loader model will see it afterwards."""
        symbols = self.file.symbols.with_hidden(self.hidden, self.protected)
        return replace(self.file, elf=replace(self.file.elf, symbols=symbols))

    def __str__(self) -> str:
        kept = (
            f", {len(self.protected):,} that others need made protected" if self.protected else ""
        )
        return f"{count(len(self.hidden), 'symbol')} made local{kept}"


def change_against(
    context: Context,
    file: Binary,
    others: Collection[Binary],
    problems: Collection[Problem],
    is_for_a_link: bool,
) -> VisibilityChange:
    """Keeps the file apart from `others`. A new link hides whole libraries, and a repair less."""
    scenarios, exports = context.scenarios, file.symbols.exports
    family = {part for problem in problems if problem.library for part in problem.library.family}
    # Where the other side is any neighbour, or any system's copy, every symbol can take part.
    whole = {
        part
        for problem in problems
        if problem.library and (is_for_a_link or problem.library.system or not problem.hops)
        for part in problem.library.family
    }
    names = {name for name in exports if library_of(name) in whole} if whole else set()
    names = names.union(*(_crossing(file, other) for other in others))
    for third in _with_the_same_code(context, file, names, others):
        names |= _crossing(file, third)
    for library in libraries().values():
        if library.system and library.mostly_inline and library not in family:
            # What the system's copy also has must stay shared with it.
            names -= common(names, system_library(library.system.soname).symbols.exports)
    names = {name for name in names if not is_interposed_by_design(name)}
    names |= common(exports, {name for problem in problems for name in problem.names})
    names -= {*file.entry_points, *file.symbols.copied, *file.elf.defined_versions}
    names -= {interface.entry for interface in interfaces_of(file)}
    needed = _imported_by_others(scenarios, file) | _may_be_looked_up(context, file, names)
    hidden, protected = frozenset(names - needed), frozenset(names & needed)
    makes_local = scenarios.binder.musl or scenarios.environment.system_of(file).may_be_before(
        FIRST_GLIBC_THAT_HIDES
    )
    return VisibilityChange(file, hidden, protected, frozenset(family), makes_local)


def _crossing(file: Binary, other: Binary) -> set[str]:
    """The file's exports that the other could take over, or be given."""
    own, theirs = file.symbols, other.symbols
    names = common(own.interposable, theirs.exports) | common(own.exports, theirs.interposable)
    return names | common(own.exports, theirs.imports) | (own.unique & theirs.unique)


def _with_the_same_code(
    context: Context, file: Binary, names: set[str], known: Collection[Binary]
) -> Iterator[Binary]:
    """The further files that define some of the names. Each would keep only half of the file's."""
    strong = {name for name in names if file.symbols.definition(name).binding == GLOBAL}
    for third in context.files:
        if third is not file and third not in known and common(strong, third.symbols.exports):
            yield third


def _imported_by_others(scenarios: Scenarios, file: Binary) -> set[str]:
    """What other inputs take from the file, and could get from no dependency of their own."""
    needed: set[str] = set()
    seen = set()
    for scenario in scenarios.all:
        for loaded in scenario.fresh:
            user = loaded.file
            if loaded.bindings in seen or user is file:
                continue
            if user.distribution == file.distribution:  # a plugin that links nothing
                needed |= common(loaded.bindings.unresolved, file.symbols.exports)
            if not scenario.has([file]):
                continue
            seen.add(loaded.bindings)
            names = common(user.symbols.imports, file.symbols.exports)
            names |= common(user.symbols.copied, file.symbols.exports)
            dependencies = scenario.process.dependencies(user)
            if file not in dependencies:
                names &= loaded.bindings.foreign.get(file, frozenset())
            for other in dependencies:
                if other not in (file, user) and (file not in dependencies or not other.is_given):
                    names -= common(names, other.symbols.exports)
            needed |= names
    return needed


def _may_be_looked_up(context: Context, file: Binary, names: set[str]) -> set[str]:
    """Those of the names that ctypes or `dlsym` may ask for, spelled out or put together."""
    plain = {name for name in names if not name.startswith("_Z")}
    api = set(filter(may_be_its_api, plain))
    functions = {name for name in api if not file.symbols.definition(name).is_data}
    if not plain:
        return set()
    mentioned = context.knowledge.mentioned_in(file.source, top_of(file.location))
    spelled = plain & looked_up_by_name(context.scenarios.plan, file, mentioned)
    if mentioned or any("dlsym" in user.symbols.imports for user in file.source.binaries):
        return spelled | api
    # Whoever has a plain library may open it.
    return spelled if file.entry_points else spelled | functions
