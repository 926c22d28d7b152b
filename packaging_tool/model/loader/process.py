"""One process, as glibc's or musl's loader builds it up."""

import copy
import logging
from collections.abc import Callable, Collection, Sequence

from packaging_tool.base.steps import Mode
from packaging_tool.inputs.model import Binary

from .binding import Binder, Bindings
from .objects import LoadedObject, Needs, Shadowed
from .refusals import failures_of
from .search import Search
from .static_tls import StaticTls

# The file that a name leads to, given the file that needs it and those that caused its loading.
Find = Callable[[str, Sequence[Binary]], Binary | None]
_log = logging.getLogger(__name__)


class Process:
    """The files that are loaded, their scopes, and where their references bind."""

    def __init__(self, find: Find, search: Search, binder: Binder) -> None:
        self._find, self._search = find, search
        self.static_tls = StaticTls(binder.musl)
        self._binder = binder
        self._names: dict[str, Binary] = {}
        self._inodes: dict[tuple[int, int], Binary] = {}
        self._unique: dict[str, Binary] = {}
        self.objects: dict[Binary, LoadedObject] = {}
        self.global_scope: dict[Binary, None] = {}

    def fork(self) -> "Process":
        child = copy.copy(self)
        child._names, child._unique = dict(self._names), dict(self._unique)
        child.objects, child.global_scope = dict(self.objects), dict(self.global_scope)
        child._inodes, child.static_tls = dict(self._inodes), self.static_tls.copy()
        return child

    def named(self, name: str) -> Binary | None:
        return self._names.get(name)

    def loaded_for(self, file: Binary) -> Binary:
        """The file, or another hard link to it that is loaded and so stands in for it."""
        return self._inodes.get(file.inode, file) if file.inode else file

    def provider(self, file: Binary, name: str) -> Binary | None:
        return self.objects[file].bindings.provider(name)

    def dependencies(self, file: Binary) -> list[Binary]:
        """The file and all that it needs, in the order in which they are searched."""
        return _breadth_first([file], lambda file, _: self.objects[file].needs)

    def open(self, root: Binary, mode: Mode, preloads: Sequence[Binary] = ()) -> list[LoadedObject]:
        """`dlopen`, or with `Mode.GLOBAL` in an empty process, a program's start.

        Returns the newly loaded files in the order in which they are initialised. One that
        the loader would refuse has `failures`, and stays loaded until the caller unloads it.
        """
        if mode & Mode.NOLOAD and root not in self.objects:
            return []
        fresh: dict[Binary, Needs] = {}
        is_start = not self.objects

        def needs_of(file: Binary, chain: tuple[Binary, ...]) -> Needs:
            if file in self.objects:
                return self.objects[file].needs
            fresh[file] = self._find_needs(chain)
            return fresh[file]

        for file in (root, *preloads):
            self._answer_to(file)
        local = _breadth_first([root, *preloads], needs_of)
        musl = self._binder.musl
        deep = mode & Mode.DEEPBIND and not musl
        scope = [*local, *self.global_scope] if deep else [*self.global_scope, *local]
        loaded = []
        stand_ins = [name for needs in fresh.values() for name in needs.shadowed]
        for file in _dependencies_first(local, fresh):
            its_scope = [file, *scope] if file.elf.symbolic and not musl and not deep else scope
            bindings = self._share_unique(self._binder.bind(file, its_scope))
            is_lazy = bool(mode & Mode.LAZY) and not file.elf.binds_now and not musl
            self.objects[file] = LoadedObject(
                file, bindings, fresh[file], root, its_scope, is_lazy, stand_ins
            )
            loaded.append(self.objects[file])
        for new in loaded:
            new.failures += failures_of(new, self.objects, self._search, musl, is_start)
        self.static_tls.place(loaded, is_start)
        if mode & Mode.GLOBAL:
            self.global_scope |= dict.fromkeys(local)
        _log.debug("load %s, %s: %s", root.name, mode, list(fresh))
        return loaded

    def unload(self, files: Collection[Binary]) -> None:
        """What `dlclose` does to the files that nothing else holds."""
        for file in files:
            self.objects.pop(file, None)
            self.global_scope.pop(file, None)
            self.static_tls.taken.pop(file, None)
        self._names = {name: file for name, file in self._names.items() if file not in files}
        self._inodes = {inode: file for inode, file in self._inodes.items() if file not in files}
        self._unique = {name: file for name, file in self._unique.items() if file not in files}

    def _find_needs(self, chain: tuple[Binary, ...]) -> Needs:
        elf, needs = chain[0].elf, Needs()
        filtees = () if self._binder.musl else elf.filtees
        for name in (*elf.needed, *filtees):
            found = self._find(name, chain)
            found = found and self.loaded_for(found)
            used = self._names.get(name) or found
            if not used:
                if name not in elf.optional:
                    needs.missing.append(name)
                continue
            if found and found is not used:
                needs.shadowed.append(Shadowed(name, used, found))
            if "/" not in name:
                self._names[name] = used
            self._answer_to(used)
            needs.found[name] = used
            if name in filtees:
                needs.filtees.append(used)
        return needs

    def _answer_to(self, file: Binary) -> None:
        if file.inode:
            self._inodes.setdefault(file.inode, file)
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


def _breadth_first(
    roots: list[Binary], needs_of: Callable[[Binary, tuple[Binary, ...]], Needs]
) -> list[Binary]:
    """`needs_of` is asked once about each file, with the chain of files that led to it."""
    chains: dict[Binary, tuple[Binary, ...]] = {root: (root, roots[0]) for root in roots}
    chains[roots[0]] = (roots[0],)
    pending, scope = list(chains), dict[Binary, None]()
    for file in pending:
        needs = needs_of(file, chains[file])
        scope |= dict.fromkeys([*needs.filtees, file])
        for need in needs.found.values():
            if need not in chains:
                chains[need] = (need, *chains[file])
                pending.append(need)
    return list(scope)


def _dependencies_first(scope: list[Binary], fresh: dict[Binary, Needs]) -> list[Binary]:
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
                stack += [(file, True), *((need, False) for need in reversed(fresh[file].files))]
    return order
