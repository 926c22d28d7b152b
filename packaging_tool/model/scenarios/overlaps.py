"""Which files a global load can do harm to, found from one index and before any order is tried."""

import functools
from collections.abc import Collection, Hashable, Iterator

from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import is_allocator, is_inline, is_watched, library_of
from packaging_tool.known.system import is_interposed_by_design

from .scenario import Scenario
from .view import Scenarios

_WORTH_INDEXING = 20_000  # exports; a file with more is quicker to ask than to index


class Overlaps:
    """The exports of the files that some scenario makes global, grouped by who has them."""

    def __init__(self, scenarios: Scenarios, keeps_harmless: bool) -> None:
        self._scenarios, self._keeps_harmless = scenarios, keeps_harmless
        self._large: list[Binary] = []  # which meet others through their hash tables
        self._groups: list[list[Binary]] = [[]]
        self._group_of: dict[str, int] = {}
        self._equivalents = functools.cache(self._find_equivalents)
        self._asked: set[object] = set()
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
        """The scenarios after which the file would bind otherwise, in a way that can matter."""
        alone = self._scenarios.loading(file)[0].process.objects[file].bindings
        for others, names in self._overlapping(file):
            is_first = len(others) == 1 or self._is_first_of_its_kind(file, others, names)
            for other in others:
                usual = alone.foreign.get(other, frozenset())
                moved = [name for name in names if name not in usual]
                if other is file or not moved:
                    continue
                if not any(self._matters(name, file, other) for name in moved):
                    break  # the others are as harmless
                best = self._best_exposing(other, file)
                yield from best
                if best and not is_first:
                    break

    def _is_first_of_its_kind(
        self, file: Binary, others: list[Binary], names: Collection[str]
    ) -> bool:
        """The first is tried after each of `others`, so that a finding names them all."""
        kind = others[0], file.distribution, file.role, _signature(file, names)
        is_first = kind not in self._asked
        self._asked.add(kind)
        return is_first

    def _overlapping(self, file: Binary) -> Iterator[tuple[list[Binary], Collection[str]]]:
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
                yield [other], self._scenarios.binder.offered(file, other)

    def _find_equivalents(self, group: int, names: tuple[str, ...]) -> list[list[Binary]]:
        classes: dict[object, list[Binary]] = {}
        for file in self._groups[group]:
            ways = frozenset((way.program, way.certainty) for way in self._scenarios.exposing(file))
            key = file.distribution, file.role, ways, _signature(file, names)
            classes.setdefault(key, []).append(file)
        return list(classes.values())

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
