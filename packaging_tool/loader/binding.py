"""Which definition each reference finds, given the order in which files are searched."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..elf.symbols import Symbol
from ..inputs.model import Binary, Role
from ..tracing import span


@dataclass(frozen=True, eq=False)
class Bindings:
    """Where one file's references go. Those that stay within the file are left out."""

    file: Binary
    foreign: Mapping[Binary, frozenset[str]]
    unresolved: frozenset[str]
    unique: Mapping[str, Binary]  # references whose search ended at a UNIQUE definition

    def provider(self, name: str) -> Binary | None:
        """The file whose `name` this file's code uses; itself if no relocation names it."""
        if name in self.unresolved:
            return None
        return next((file for file, names in self.foreign.items() if name in names), self.file)

    def redirected(self, moves: Iterable[tuple[str, Binary]]) -> "Bindings":
        targets = dict(moves)
        foreign = {file: set(names.difference(targets)) for file, names in self.foreign.items()}
        for name, target in targets.items():
            if target is not self.file:
                foreign.setdefault(target, set()).add(name)
        kept = {file: frozenset(names) for file, names in foreign.items() if names}
        return Bindings(self.file, kept, self.unresolved, {**self.unique, **targets})


class Binder:
    """Binds each file once for each order of the files that offer it anything."""

    def __init__(self, musl: bool) -> None:
        self.musl = musl
        self._offers: dict[Binary, dict[Binary, frozenset[str]]] = {}
        self._bound = functools.cache(self._bind)
        self.redirected = functools.cache(Bindings.redirected)

    def bind(self, file: Binary, scope: Iterable[Binary]) -> Bindings:
        relevant = (other for other in scope if other is file or self.offered(file, other))
        return self._bound(file, tuple(dict.fromkeys(relevant)))

    def offered(self, file: Binary, provider: Binary) -> frozenset[str]:
        """The references of `file` that `provider` would satisfy."""
        wants, has = file.symbols, provider.symbols
        exports = has.exports.keys()
        if (
            exports.isdisjoint(wants.imports.keys())
            and exports.isdisjoint(wants.interposable.keys())
            and not has.stubs
        ):
            return frozenset()
        offers = self._offers.setdefault(file, {})
        if provider not in offers:
            offers[provider] = self._offer(file, provider)
        return offers[provider]

    def _offer(self, file: Binary, provider: Binary) -> frozenset[str]:
        wants, has = file.symbols, provider.symbols
        names = wants.imports.keys() & has.exports.keys()
        names |= wants.interposable.keys() & has.exports.keys()
        if not self.musl:
            names -= has.hidden | wants.hidden | wants.protected
        if has.versioned and self.musl:
            names = {n for n in names if any(not one.needs_version for one in has.definitions(n))}
        elif has.versioned:
            by_family = Role.SYSTEM in (file.role, provider.role)
            names = {
                name
                for name in names
                for wanted in [wants.reference(name).version]
                if any(_accepts(wanted, one, by_family) for one in has.definitions(name))
            }
        names.update(filter(wants.refers_to, has.stubs - wants.only_called))
        return frozenset(names)

    def _bind(self, file: Binary, scope: tuple[Binary, ...]) -> Bindings:
        with span("bind", file=file.name):
            symbols = file.symbols
            foreign: dict[Binary, frozenset[str]] = {}
            unique: dict[str, Binary] = {}
            taken: set[str] = set()
            past_itself = False
            for provider in scope:
                if provider is file:
                    past_itself = True
                    own = (symbols.interposable.keys() & symbols.unique) - taken - symbols.protected
                    unique |= dict.fromkeys(own, file)
                    continue
                names = self.offered(file, provider) - taken
                if past_itself:  # a copy relocation looks past the program that holds the copy
                    names = frozenset(symbols.imports.keys() & names) | (names & symbols.copied)
                if names:
                    foreign[provider] = names
                    taken |= names
                    shared = (names & provider.symbols.unique) - symbols.copied
                    unique |= dict.fromkeys(shared, provider)
            unresolved = frozenset(symbols.imports.keys() - taken)
            return Bindings(file, foreign, unresolved, {} if self.musl else unique)


def _accepts(wanted: str, definition: Symbol, by_family: bool) -> bool:
    if not wanted:
        return not definition.needs_version
    if by_family:  # a system's library is as new as the wheel needs
        return definition.version.partition("_")[0] in ("", wanted.partition("_")[0])
    return definition.version in ("", wanted)
