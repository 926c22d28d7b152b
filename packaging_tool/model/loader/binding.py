"""Which definition each reference finds, given the order in which files are searched."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat

from packaging_tool.base.tracing import span
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import Version
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary

_SHORT_SCOPE = 200  # files; asking each is quicker than an index of all their names

FIRST_GLIBC_THAT_HIDES = (2, 24)  # older ones give out a hidden symbol like any other
_NOTHING: frozenset[str] = frozenset()


@dataclass(eq=False)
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

    def __init__(self, environment: Environment) -> None:
        self.musl = environment.uses_musl
        hiders = (file for file in environment.binaries if file.symbols.hidden)
        self._ignores_hiding = any(
            environment.system_of(file).may_be_before(FIRST_GLIBC_THAT_HIDES) for file in hiders
        )
        self._offers: dict[Binary, dict[Binary, frozenset[str]]] = {}
        self._indexed: set[Binary] = set()
        self._always_asked: set[Binary] = set()
        self._exporters: dict[str, list[Binary]] = {}
        self._bound = functools.cache(self._bind)
        self._distinct: dict[object, Bindings] = {}
        self.redirected = functools.cache(Bindings.redirected)

    def bind(self, file: Binary, scope: Sequence[Binary]) -> Bindings:
        with span("bind", file=file.name):
            if len(scope) > _SHORT_SCOPE:
                scope = self._worth_asking(file, scope)
            relevant = (other for other in scope if other is file or self.offered(file, other))
            return self._bound(file, tuple(dict.fromkeys(relevant)))

    def _worth_asking(self, file: Binary, scope: Sequence[Binary]) -> Sequence[Binary]:
        """Found by name, so that a thousand global modules do not each ask all the others."""
        self._index(scope)
        symbols = file.symbols
        if not symbols.interposable.is_read:
            return scope
        wanted = common({*symbols.imports, *symbols.interposable}, self._exporters)
        exporters = set[Binary]().union(*map(self._exporters.__getitem__, wanted))
        asked = self._always_asked | {file}
        for other in filter(exporters.__contains__, scope):
            if not wanted:
                break
            asked.add(other)
            if other is file:
                wanted &= {*symbols.imports, *symbols.copied}
            else:
                wanted -= self.offered(file, other)
        return list(filter(asked.__contains__, scope))

    def _index(self, files: Sequence[Binary]) -> None:
        for file in set(files) - self._indexed:
            self._indexed.add(file)
            if not file.symbols.exports.is_read or file.symbols.stubs:
                self._always_asked.add(file)
            else:
                for name in file.symbols.exports:
                    self._exporters.setdefault(name, []).append(file)

    def offered(self, file: Binary, provider: Binary) -> frozenset[str]:
        """The references of `file` that `provider` would satisfy."""
        offers = self._offers.setdefault(file, {})
        if provider not in offers:
            offers[provider] = self._offer(file, provider)
        return offers[provider]

    def _offer(self, file: Binary, provider: Binary) -> frozenset[str]:
        wants, has = file.symbols, provider.symbols
        names = common(wants.imports, has.exports) | common(wants.interposable, has.exports)
        if not names and not has.stubs:
            return _NOTHING
        if not self.musl:
            names = names - wants.protected
        if not self.musl and not self._ignores_hiding:
            names = names - has.hidden - wants.hidden
        if has.versioned:
            doubtful = common(names, wants.imports) if _version_alike(file, provider) else names
            fitting = self._of_a_fitting_version(file, provider, list(doubtful))
            names = names - (doubtful - fitting)
        names.update(filter(wants.refers_to, has.stubs - wants.only_called))
        return frozenset(names)

    def _of_a_fitting_version(self, file: Binary, provider: Binary, names: list[str]) -> set[str]:
        wants, has = file.symbols, provider.symbols
        indexes = has.exports.indexes(names)
        for name in common(has.other_versions, set(names)):
            indexes += has.other_versions[name]
            names += [name] * len(has.other_versions[name])
        wanted = (
            repeat(("", False)) if self.musl else wants.versions(wants.reference_indexes(names))
        )
        by_family = repeat(not file.elf.contents or not provider.elf.contents)
        return set(compress(names, map(_accepts, wanted, has.versions(indexes), by_family)))

    def _bind(self, file: Binary, scope: tuple[Binary, ...]) -> Bindings:
        """Scopes that give the same bindings give the same object."""
        symbols = file.symbols
        foreign: dict[Binary, frozenset[str]] = {}
        unique: dict[str, Binary] = {}
        taken: set[str] = set()
        still_open: set[str] | None = None  # once the file itself has been searched
        for provider in scope:
            if provider is file:
                own = common(symbols.interposable, symbols.unique) - symbols.protected - taken
                unique |= dict.fromkeys(own, file)
                # A copy relocation looks past the program that holds the copy.
                still_open = {*symbols.imports, *symbols.copied}
                continue
            offered = self.offered(file, provider)
            names = (offered if still_open is None else offered & still_open) - taken
            if names:
                foreign[provider] = offered if len(names) == len(offered) else names  # saves memory
                unique |= dict.fromkeys(
                    (names & provider.symbols.unique) - symbols.copied, provider
                )
                taken |= names
        unresolved = frozenset(symbols.imports.keys() - taken)
        bindings = Bindings(file, foreign, unresolved, {} if self.musl else unique)
        return self._distinct.setdefault((file, *foreign.items()), bindings)


def _version_alike(file: Binary, provider: Binary) -> bool:
    """Whether no version keeps `provider` from standing in for one of the file's definitions."""
    if not file.elf.contents or not provider.elf.contents:
        return False
    if file.symbols.copied or provider.symbols.copied or provider.symbols.other_versions:
        return False
    return len(file.elf.defined_versions | provider.elf.defined_versions) == 1


@functools.lru_cache(maxsize=1 << 12)
def _accepts(reference: Version, offered: Version, by_family: bool) -> bool:
    wanted, (name, is_old) = reference[0], offered
    if not wanted:
        return not is_old
    if by_family:  # a system's library is as new as the wheel needs
        return name.partition("_")[0] in ("", wanted.partition("_")[0])
    return name in ("", wanted)
