"""Which of a file's exports must become hidden or protected to end a clash."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging_tool.analysis.lookups import (
    looked_up_by_name,
    may_be_its_api,
    mentioned_in,
    spelled_in_native_code,
)
from packaging_tool.analysis.problem import Problem
from packaging_tool.base.wording import count
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, libraries, library_of
from packaging_tool.known.system import is_interposed_by_design, system_library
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
    is_for_musl: bool = False

    def __or__(self, other: "VisibilityChange") -> "VisibilityChange":
        protected = self.protected | other.protected
        return VisibilityChange(
            self.file,
            (self.hidden | other.hidden) - protected,
            protected,
            self.libraries | other.libraries,
            self.is_for_musl or other.is_for_musl,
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
    scenarios: Scenarios, file: Binary, others: Iterable[Binary], problems: Iterable[Problem]
) -> VisibilityChange:
    """`scenarios` are of the unchanged inputs; `others` are the files to keep apart from."""
    exports, problems = file.symbols.exports, list(problems)
    family = {part for problem in problems if problem.library for part in problem.library.family}
    names = {name for name in exports if library_of(name) in family} if family else set()
    for other in others:
        names |= common(exports, other.symbols.exports)
    for library in libraries().values():
        if library.system and library.mostly_inline and library not in family:
            # What the system's copy also has must stay shared with it.
            names -= common(names, system_library(library.system.soname).symbols.exports)
    names = {name for name in names if not is_interposed_by_design(name)}
    names |= common(exports, {name for problem in problems for name in problem.names})
    names -= {*file.entry_points, *file.symbols.copied, *file.elf.defined_versions}
    names -= {interface.entry for interface in interfaces_of(file)}
    needed = _imported_by_others(scenarios, file) | _own_c_api(scenarios, file, names)
    hidden, protected = frozenset(names - needed), frozenset(names & needed)
    return VisibilityChange(file, hidden, protected, frozenset(family), scenarios.binder.musl)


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


def _own_c_api(scenarios: Scenarios, file: Binary, names: set[str]) -> set[str]:
    """The file's own C API, which ctypes or `dlsym` may ask for."""
    plain = {n for n in names if not n.startswith("_Z") and not file.symbols.definition(n).is_data}
    api = set(filter(may_be_its_api, plain))
    if not file.entry_points or not plain:
        return api
    mentioned = mentioned_in(file.source, top_of(file.location))
    in_python = plain & looked_up_by_name(scenarios.plan, file, mentioned)
    return in_python | spelled_in_native_code(file, api)
