"""One process, as glibc's or musl's loader builds it up."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

from ..inputs.model import Binary
from ..plan.steps import Mode
from .binding import Binder, Bindings
from .search import Search
from .system import C_LIBRARY, system_library


class Shadowed(NamedTuple):
    """A `DT_NEEDED` name that an earlier file already answered to."""

    name: str
    used: Binary
    wanted: Binary


@dataclass(frozen=True, eq=False)
class Link:
    """A file in a process."""

    file: Binary
    bindings: Bindings
    needs: tuple[Binary, ...]
    missing: tuple[str, ...]
    shadowed: tuple[Shadowed, ...]
    root: Binary  # whose `dlopen`, or start, brought it in
    scope: list[Binary]  # the order in which its references are looked up


class Process:
    def __init__(self, search: Search, binder: Binder) -> None:
        self._search = search
        self._binder = binder
        self._names: dict[str, Binary] = {}
        self._unique: dict[str, Binary] = {}
        self.links: dict[Binary, Link] = {}
        self.global_scope: dict[Binary, None] = {}

    def fork(self) -> "Process":
        child = copy.copy(self)
        child._names, child._unique = dict(self._names), dict(self._unique)
        child.links, child.global_scope = dict(self.links), dict(self.global_scope)
        return child

    def start_python(self) -> None:
        self.open(system_library(C_LIBRARY), Mode.GLOBAL)

    def named(self, name: str) -> Binary | None:
        return self._names.get(name)

    def provider(self, file: Binary, name: str) -> Binary | None:
        return self.links[file].bindings.provider(name)

    def dependencies(self, file: Binary) -> list[Binary]:
        """The file and all that it needs, breadth first."""
        order, seen = [file], {file}
        for current in order:
            fresh = [need for need in self.links[current].needs if need not in seen]
            order += fresh
            seen.update(fresh)
        return order

    def open(self, root: Binary, mode: Mode) -> list[Link]:
        """`dlopen`, or with `Mode.GLOBAL` in an empty process, a program's start.

        Returns the newly loaded files in the order in which they are initialised.
        """
        if mode & Mode.NOLOAD and root not in self.links:
            return []
        local, fresh = self._map(root)
        musl = self._binder.musl
        deep = mode & Mode.DEEPBIND and not musl
        scope = [*local, *self.global_scope] if deep else [*self.global_scope, *local]
        links = []
        for file in _dependencies_first(local, fresh):
            its_scope = [file, *scope] if file.elf.symbolic and not musl and not deep else scope
            bindings = self._share_unique(self._binder.bind(file, its_scope))
            needs, missing, shadowed = fresh[file]
            link = Link(
                file, bindings, tuple(needs), tuple(missing), tuple(shadowed), root, its_scope
            )
            links.append(self.links.setdefault(file, link))
        if mode & Mode.GLOBAL:
            self.global_scope |= dict.fromkeys(local)
        return links

    def _map(self, root: Binary) -> tuple[list[Binary], dict[Binary, "_Needs"]]:
        """The breadth-first scope of `root`, and what each new file in it needs."""
        chains: dict[Binary, tuple[Binary, ...]] = {root: (root,)}
        order, fresh = [root], {}
        self._answer_to(root)
        for file in order:
            if file not in self.links:
                fresh[file] = self._find_needs(chains[file])
            for need in (fresh.get(file) or self.links[file]).needs:
                if need not in chains:
                    chains[need] = (need, *chains[file])
                    order.append(need)
        return order, fresh

    def _find_needs(self, chain: tuple[Binary, ...]) -> "_Needs":
        result = _Needs([], [], [])
        for name in chain[0].elf.needed:
            found = self._search.find(name, chain)
            used = self._names.get(name) or found
            if not used:
                result.missing.append(name)
                continue
            if found and found is not used:
                result.shadowed.append(Shadowed(name, used, found))
            if "/" not in name:
                self._names[name] = used
            self._answer_to(used)
            if used not in result.needs:
                result.needs.append(used)
        return result

    def _answer_to(self, file: Binary) -> None:
        if file.elf.soname and not self._binder.musl:  # musl knows only names it searched for
            self._names.setdefault(file.elf.soname, file)

    def _share_unique(self, bindings: Bindings) -> Bindings:
        """The first UNIQUE definition that any search ends at serves the whole process."""
        first = self._unique.setdefault
        moves = frozenset(
            (name, owner)
            for name, found in bindings.unique.items()
            if (owner := first(name, found)) is not found
        )
        return self._binder.redirected(bindings, moves) if moves else bindings


class _Needs(NamedTuple):
    needs: list[Binary]
    missing: list[str]
    shadowed: list[Shadowed]


def _dependencies_first(scope: list[Binary], fresh: dict[Binary, _Needs]) -> list[Binary]:
    """glibc's order of relocation: a depth-first search that starts from the scope's end."""
    order, seen = [], set()
    for start in reversed(scope):
        stack = [(start, False)]
        while stack:
            file, finished = stack.pop()
            if finished:
                order.append(file)
            elif file in fresh and file not in seen:
                seen.add(file)
                stack += [(file, True), *((need, False) for need in reversed(fresh[file].needs))]
    return order
