"""Which of a file's exports must become local or protected to end a clash."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..elf.hashed import common
from ..inputs.model import Binary
from ..libraries.catalogue import Library, libraries, library_of, matches
from ..loader.model import Model
from ..loader.system import system_library
from ..rules.clash import Clash
from ..rules.crossings import is_interposed_by_design


@dataclass(frozen=True)
class Seal:
    file: Binary
    local: frozenset[str]
    protected: frozenset[str]  # others need them, so they stay exported but cannot be taken over
    libraries: frozenset[Library]

    def __or__(self, other: "Seal") -> "Seal":
        protected = self.protected | other.protected
        local = (self.local | other.local) - protected
        return Seal(self.file, local, protected, self.libraries | other.libraries)

    @functools.cached_property
    def applied(self) -> Binary:
        """The file as the loader model will see it afterwards."""
        symbols = self.file.symbols.with_sealed(self.local, self.protected)
        return replace(self.file, elf=replace(self.file.elf, symbols=symbols))


def seal_against(model: Model, file: Binary, others: Iterable[Binary], clash: Clash) -> Seal:
    """`model` is of the unchanged inputs; `others` are the rest of the clash."""
    exports = file.symbols.exports
    family = _family(clash.library)
    names = {name for name in exports if library_of(name) in family} if family else set()
    names |= common(exports, set(clash.names))
    for other in others:
        names |= common(exports, other.symbols.exports)
    if not (clash.library and clash.library.system):
        # What the system's libstdc++ also has must stay shared with it.
        names -= common(names, system_library("libstdc++.so.6").symbols.exports)
    names = {name for name in names if not is_interposed_by_design(name)}
    names -= {*file.entry_points, *file.symbols.copied, *file.elf.defined_versions}
    needed = _imported_by_others(model, file) | _looked_up_by_name(model, file, names)
    return Seal(file, frozenset(names - needed), frozenset(names & needed), frozenset(family))


def _family(library: Library | None) -> set[Library]:
    """LLVM and MLIR go together: either would hand the other copy its objects."""
    if not library or not library.copy:
        return {library} if library else set()
    base = library.copy.part_of or library.name
    return {
        one for one in libraries().values() if one.copy and base in (one.name, one.copy.part_of)
    }


def _imported_by_others(model: Model, file: Binary) -> set[str]:
    """What other inputs take from the file, and could get from no dependency of their own."""
    needed: set[str] = set()
    seen = set()
    for scenario in model.scenarios:
        for link in scenario.fresh:
            if link.bindings in seen or link.file is file or not scenario.has([file]):
                continue
            seen.add(link.bindings)
            names = common(link.file.symbols.imports, file.symbols.exports)
            names |= common(link.file.symbols.copied, file.symbols.exports)
            dependencies = scenario.process.dependencies(link.file)
            if file not in dependencies:
                names &= link.bindings.foreign.get(file, frozenset())
            for other in dependencies[1:] if names else ():
                if other is not file and (file not in dependencies or not other.is_given):
                    names -= common(names, other.symbols.exports)
            needed |= names
    return needed


def _looked_up_by_name(model: Model, file: Binary, names: set[str]) -> set[str]:
    """The file's own C API, which ctypes or `dlsym` may ask for."""
    plain = {n for n in names if not n.startswith("_Z") and not file.symbols.definition(n).is_data}
    if not file.entry_points:
        return {n for n in plain if not (known := library_of(n)) or matches(known.c_api, n)}
    index = model.plan.index
    text = b"\n".join(map(index.text, model.plan.steering)) if plain else b""
    return {name for name in plain if name.encode() in text}
