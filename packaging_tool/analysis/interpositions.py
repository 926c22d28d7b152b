"""The references that miss the definitions their file was built with, sorted by library."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import GLOBAL, Symbol
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import Library, is_inline, library_of
from packaging_tool.known.system import is_interposed_by_design
from packaging_tool.model.loader.binding import Binder
from packaging_tool.model.loader.objects import LoadedObject
from packaging_tool.model.loader.process import Process


@dataclass(eq=False)
class Interposition:
    """References of one file, to one library, that bind to another file than expected."""

    file: Binary
    expected: Binary  # the file itself, or the dependency that it was linked against
    interposer: Binary
    library: Library | None
    strong: list[Symbol]  # the expected provider's definitions; data first
    inline: frozenset[str] = frozenset()


class Interpositions:
    """Compares how a file binds with how it would if only its own dependencies were loaded."""

    def __init__(
        self, binder: Binder, libraries_in: Callable[[Binary], frozenset[Library]]
    ) -> None:
        self._binder, self._libraries_in = binder, libraries_in
        self._kinds = functools.cache(_Kinds)
        self._own = functools.cache(self._own_definitions)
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
            moves[file] = names & self._own(file, interposer)
            for expected, moved in moves.items():
                if moved:
                    yield from self._by_library(file, expected, interposer, moved)

    def _own_definitions(self, file: Binary, interposer: Binary) -> frozenset[str]:
        """Those that `interposer` can take over: by its place in the scope, or as UNIQUE."""
        symbols = file.symbols
        names = self._binder.offered(file, interposer) | interposer.symbols.unique
        return names.difference(symbols.imports, symbols.copied)

    def _group_by_library(
        self, file: Binary, expected: Binary, interposer: Binary, names: frozenset[str]
    ) -> list[Interposition]:
        kinds = self._kinds(expected, interposer)
        present = self._libraries_in(expected)
        groups = {
            library: Interposition(file, expected, interposer, library, strong, inline)
            for library, strong, inline in kinds.among(names, present)
        }
        # Not every symbol of a library looks like it, so strays go with the library that crosses.
        known = [mix for mix in groups.values() if mix.library and not mix.library.stable_abi]
        largest = max(known, key=lambda mix: len(mix.strong), default=None)
        if largest and largest.strong and (strays := groups.pop(None, None)):
            largest.strong.extend(strays.strong)
        return list(groups.values())


class _Kinds:
    """The definitions of one file that another can take over.

    A file binds in many ways, which mostly differ in a few names, so each is looked at only once.
    """

    def __init__(self, expected: Binary, interposer: Binary) -> None:
        self._expected, self._interposer = expected, interposer
        self._seen: set[str] = set()
        self._by_library: dict[Library | None, tuple[dict[str, Symbol], set[str]]] = {}

    def among(
        self, names: frozenset[str], present: frozenset[Library]
    ) -> Iterator[tuple[Library | None, list[Symbol], frozenset[str]]]:
        """Each library's strong definitions, data first, and its inline ones."""
        for name in names - self._seen:
            self._learn(name, present)
        for library in sorted(
            self._by_library, key=lambda library: library.name if library else ""
        ):
            definitions, inline = self._by_library[library]
            strong = [definitions[name] for name in common(names, definitions)]
            strong.sort(key=lambda symbol: (not symbol.is_data, symbol.name))
            if (shared := names & inline) or strong:
                yield library, strong, shared

    def _learn(self, name: str, present: frozenset[Library]) -> None:
        self._seen.add(name)
        theirs = self._interposer.symbols
        if name not in theirs.exports or name in theirs.copied or is_interposed_by_design(name):
            return
        symbol, library = self._expected.symbols.definition(name), library_of(name, present)
        definitions, inline = self._by_library.setdefault(library, ({}, set()))
        # A vtable of another size belongs to another version of the class.
        is_weak = symbol.binding != GLOBAL
        if is_inline(symbol, library) or (is_weak and symbol.size == theirs.definition(name).size):
            inline.add(name)
        else:
            definitions[name] = symbol
