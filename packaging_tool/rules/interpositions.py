"""The references that miss the definitions their file was built with, sorted by library."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from ..elf.symbols import GLOBAL, UNIQUE, Symbol
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, library_of
from ..libraries.knowledge import Knowledge
from ..libraries.system import is_interposed_by_design
from ..loader.binding import Binder
from ..loader.process import LoadedObject, Process

# The files of one project share inline functions by the ten thousand, and more would tell no more.
_MOST_OWN_HELPERS = 2000


@dataclass(frozen=True, eq=False)
class Interposition:
    """References of one file, to one library, that bind to another file than expected."""

    file: Binary
    expected: Binary  # the file itself, or the dependency that it was linked against
    interposer: Binary
    library: Library | None
    strong: list[Symbol]  # the expected provider's definitions; data first
    inline: list[str]


class Interpositions:
    """Compares how a file binds with how it would if only its own dependencies were loaded."""

    def __init__(self, binder: Binder, knowledge: Knowledge) -> None:
        self._binder, self._knowledge = binder, knowledge
        # A file binds in many ways, which mostly differ in one provider.
        self._by_library = functools.cache(self._group_by_library)

    def of(self, process: Process, loaded: LoadedObject) -> Iterator[Interposition]:
        file, symbols = loaded.file, loaded.file.symbols
        foreign = {
            provider: names
            for provider, names in loaded.bindings.foreign.items()
            if provider.role is not Role.SYSTEM
        }
        if not foreign or file.role is Role.SYSTEM:
            return
        alone = self._binder.bind(file, process.dependencies(file)).foreign
        for interposer, names in foreign.items():
            moves = {
                expected: (names & wanted).intersection(symbols.imports)
                for expected, wanted in alone.items()
                if expected is not interposer and not names.isdisjoint(wanted)
            }
            moves[file] = names.difference(symbols.imports, symbols.copied)
            for expected, moved in moves.items():
                if moved:
                    yield from self._by_library(file, expected, interposer, moved)

    def _group_by_library(
        self, file: Binary, expected: Binary, interposer: Binary, names: frozenset[str]
    ) -> list[Interposition]:
        groups: dict[Library | None, Interposition] = {}
        theirs, present = interposer.symbols, self._knowledge.libraries_in(expected)
        is_one_project, helpers = expected.distribution == interposer.distribution, 0
        for name in sorted(names):
            symbol = expected.symbols.definition(name)
            if is_one_project and symbol.binding != GLOBAL and not symbol.is_data:
                helpers += 1
                if helpers > _MOST_OWN_HELPERS:
                    continue
            if name not in theirs.exports or name in theirs.copied or is_interposed_by_design(name):
                continue
            library = library_of(name, present)
            if library not in groups:
                groups[library] = Interposition(file, expected, interposer, library, [], [])
            if _is_inline(symbol, interposer, library):
                groups[library].inline.append(name)
            else:
                groups[library].strong.append(symbol)
        for group in groups.values():
            group.strong.sort(key=lambda symbol: not symbol.is_data)
        # Not every symbol of a library looks like it, so strays go with the library that crosses.
        known = [one for one in groups.values() if one.library and not one.library.stable_abi]
        largest = max(known, key=lambda one: len(one.strong), default=None)
        if largest and largest.strong and (strays := groups.pop(None, None)):
            largest.strong.extend(strays.strong)
        return list(groups.values())


def _is_inline(symbol: Symbol, interposer: Binary, library: Library | None) -> bool:
    """Whether every user of a header has its own definition of this, with one meaning."""
    if library and library.mostly_inline:
        return (
            symbol.binding != GLOBAL or not symbol.is_data or symbol.name.startswith(("_ZT", "_ZZ"))
        )
    if symbol.binding == GLOBAL:
        return symbol.name.startswith(("_ZTI", "_ZTS"))
    if symbol.binding == UNIQUE or not symbol.name.startswith("_ZTV"):
        return True
    # Every vtable is weak. One of another size belongs to another version of the class.
    return symbol.size == interposer.symbols.definition(symbol.name).size
