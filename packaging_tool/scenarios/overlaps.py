"""Which files a global load can do harm to, found from one index and before any order is tried."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator

from ..elf.hashed import HashedNames, common
from ..elf.symbols import GLOBAL
from ..inputs.model import Binary, Role
from ..libraries.catalogue import is_allocator, is_watched, library_of
from ..libraries.system import is_interposed_by_design
from ..loader.binding import Bindings
from .view import Scenarios

# Files that export the same names are equivalent, so a few stand for all: two of each of this many
# distributions, for each role and each degree of certainty.
_MOST_DISTRIBUTIONS = 6
_MOST_INDEXED = 20_000  # exports of one file


class Overlaps:
    """The exports of the files that some scenario makes global, grouped by who has them."""

    def __init__(self, scenarios: Scenarios, keeps_harmless: bool) -> None:
        self._scenarios, self._keeps_harmless = scenarios, keeps_harmless
        self._large: list[Binary] = []  # which meet others through their hash tables
        self._groups: list[list[Binary]] = [[]]
        self._group_of: dict[str, int] = {}
        self._representatives = functools.cache(self._choose)
        self._is_inert = functools.cache(_is_inert)
        for file in scenarios.exposed:
            exports = file.symbols.exports
            if isinstance(exports, HashedNames) or len(exports) > _MOST_INDEXED:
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

    def interposers(self, alone: Bindings) -> Iterator[Binary]:
        """The global files that would change how a file binds, in a way that can matter."""
        file, symbols = alone.file, alone.file.symbols
        by_group: dict[int, list[str]] = {}
        for references in (symbols.imports, symbols.interposable):
            for name in common(references, self._group_of):
                by_group.setdefault(self._group_of[name], []).append(name)
        candidates: dict[Binary, Iterable[str]] = {}
        for group, names in sorted(by_group.items()):
            by_distribution = self._representatives(group)
            for other in (*by_distribution.get(file.distribution, ()), *by_distribution[""]):
                candidates[other] = [*candidates.get(other, ()), *names]
        offered = self._scenarios.binder.offered
        candidates |= {other: offered(file, other) for other in self._large if other is not file}
        for other, wanted in candidates.items():
            usual = alone.foreign.get(other, frozenset())
            moved = (name for name in wanted if name not in usual)
            if other is not file and any(self._matters(name, file, other) for name in moved):
                yield other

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

    def _choose(self, group: int) -> dict[str, list[Binary]]:
        """Two files of each distribution; and under "", those that stand for all."""
        chosen: dict[str, list[Binary]] = {"": []}
        taken = Counter[object]()
        for file in self._groups[group]:
            own = chosen.setdefault(file.distribution, [])
            kind = file.role, self._scenarios.exposing(file)[0].sort_key[0]
            if len(own) < 2 or not taken[kind]:
                own.append(file)
                taken[kind] += 1
                if taken[kind] <= 2 * _MOST_DISTRIBUTIONS:
                    chosen[""].append(file)
        return chosen


def _is_inert(name: str, file: Binary) -> bool:
    """Whether this definition means the same in every build, as inline code does."""
    if is_interposed_by_design(name):
        return True
    if is_watched(name):
        return False
    symbol, library = file.symbols.definition(name), library_of(name)
    if library and library.mostly_inline:
        return not symbol.is_data or symbol.binding != GLOBAL or name.startswith(("_ZT", "_ZZ"))
    if symbol.binding == GLOBAL:
        return name.startswith(("_ZTI", "_ZTS"))
    return not name.startswith("_ZTV")
