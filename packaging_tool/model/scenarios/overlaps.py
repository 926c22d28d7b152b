"""Which files a global load can do harm to, found from one index and before any order is tried."""

import functools
import itertools
from collections.abc import Collection, Hashable, Iterator

from packaging_tool.elf.identity import are_one_link
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import is_allocator, is_inline, is_watched, library_of
from packaging_tool.known.system import is_interposed_by_design

from .scenario import Scenario
from .view import Scenarios

_WORTH_INDEXING = 20_000  # exports; a file with more is quicker to ask than to index

_Alike = tuple[Binary, ...]


class Overlaps:
    """The exports of the files that some scenario makes global, grouped by who has them."""

    def __init__(self, scenarios: Scenarios, keeps_harmless: bool) -> None:
        self._scenarios, self._keeps_harmless = scenarios, keeps_harmless
        self._large: list[Binary] = []  # which meet others through their hash tables
        self._groups: list[list[Binary]] = [[]]
        self._group_of: dict[str, int] = {}
        self._equivalents = functools.cache(self._find_equivalents)
        self._exposing_any = functools.cache(self._find_exposing_any)
        self._unpaired: dict[object, dict[Binary, None]] = {}
        self._is_inert = functools.cache(_is_inert)
        for file in scenarios.exposed:
            exports = file.symbols.exports
            if not exports.is_read or len(exports) > _WORTH_INDEXING:
                self._large.append(file)
            else:
                self._add(file)

    def _add(self, file: Binary) -> None:
        """A group that the file has only some names of is split in two."""
        names, groups, group_of = file.symbols.exports, self._groups, self._group_of
        shared = {name: group_of[name] for name in common(names, group_of)}
        groups.append([file])
        group_of |= dict.fromkeys(names, len(groups) - 1)
        successors: dict[int, int] = {}
        for name, old in shared.items():
            if old not in successors:
                successors[old] = len(groups)
                groups.append([*groups[old], file])
            group_of[name] = successors[old]

    def harmful_to(self, file: Binary) -> Iterator[Scenario]:
        """The scenarios after which the file would bind otherwise, in a way that can matter.

        Of two groups of equivalent files, not every pair is tried. But each file is in some
        pair, so that a finding names them all.
        """
        for others, names in self._overlapping(file):
            if all(scenario.has([file]) for scenario in self._exposing_any(others)):
                continue  # none of them is ever global before the file is loaded
            kind = (
                others[0],
                file.distribution,
                file.role,
                len(others) > 1 and _signature(file, names),
            )
            if kind not in self._unpaired:
                self._unpaired[kind] = dict.fromkeys(others)
            unpaired, is_paired = self._unpaired[kind], False
            for other in itertools.chain(list(unpaired), others):
                if is_paired and other not in unpaired:
                    break
                scenarios = self._harmful(other, file, names)
                yield from scenarios or ()
                # The same build in another wheel does no harm, so it cannot stand for others.
                is_a_twin = other.distribution != file.distribution and are_one_link(
                    other.elf, file.elf
                )
                if scenarios is None or (scenarios and not is_a_twin):
                    unpaired.pop(other, None)
                    is_paired = True

    def _harmful(
        self, other: Binary, file: Binary, names: Collection[str]
    ) -> list[Scenario] | None:
        """Where `other` takes these names over. None if no file like it could do harm by that."""
        alone = self._scenarios.loading(file)[0].process.objects[file].bindings
        usual = alone.foreign.get(other, frozenset())
        if other is file or usual.issuperset(names):
            return []
        if not any(self._matters(name, file, other) for name in names if name not in usual):
            return None
        return self._best_exposing(other, file)

    def _overlapping(self, file: Binary) -> Iterator[tuple[_Alike, Collection[str]]]:
        """Equivalent global files, with those of their names that the file refers to."""
        by_group: dict[int, list[str]] = {}
        for references in (file.symbols.imports, file.symbols.interposable):
            for name in sorted(common(references, self._group_of)):
                by_group.setdefault(self._group_of[name], []).append(name)
        for group, names in sorted(by_group.items()):
            if self._groups[group] != [file]:
                yield from ((others, names) for others in self._equivalents(group, tuple(names)))
        for other in self._large:
            if other is not file:
                yield (other,), self._scenarios.binder.offered(file, other)

    def _find_equivalents(self, group: int, names: tuple[str, ...]) -> list[_Alike]:
        classes: dict[object, list[Binary]] = {}
        for file in self._groups[group]:
            ways = frozenset((way.program, way.certainty) for way in self._scenarios.exposing(file))
            key = file.distribution, file.role, ways, _signature(file, names)
            classes.setdefault(key, []).append(file)
        return list(map(tuple, classes.values()))

    def _find_exposing_any(self, files: _Alike) -> set[Scenario]:
        return {scenario for file in files for scenario in self._scenarios.exposing(file)}

    def _best_exposing(self, interposer: Binary, file: Binary) -> list[Scenario]:
        """For each program, the best scenario that makes `interposer` global without `file`."""
        best: dict[Binary | None, Scenario] = {}
        for scenario in self._scenarios.exposing(interposer):
            if scenario.program not in best and not scenario.has([file]):
                best[scenario.program] = scenario
        return list(best.values())

    def _matters(self, name: str, file: Binary, other: Binary) -> bool:
        if self._keeps_harmless:
            return True
        if is_allocator(name):
            return name in file.symbols.interposable
        if other.role is Role.SYSTEM and name not in file.symbols.interposable:
            return False
        if self._is_inert(name, other):
            is_own = name in file.symbols.interposable
            return is_own and not self._is_inert(name, file)
        return name in self._scenarios.binder.offered(file, other)


def _signature(file: Binary, names: Collection[str]) -> Hashable:
    """Equal for files that no verdict about these names could tell apart."""
    shapes: list[object] = []
    for name in names:
        library = library_of(name)
        if library and (library.copy or library.registry):
            return file  # its version and its start-up code count too
        if name not in file.symbols.exports:
            return file  # it depends on who else would have provided the name
        symbol = file.symbols.definition(name)
        size = symbol.size if symbol.is_data else 0
        shapes.append((name, size, symbol.kind, symbol.binding, symbol.version))
    return frozenset(shapes), file.elf.symbolic


def _is_inert(name: str, file: Binary) -> bool:
    """Whether it cannot matter that this definition stands in for another."""
    if is_interposed_by_design(name):
        return True
    return not is_watched(name) and is_inline(file.symbols.definition(name), library_of(name))
