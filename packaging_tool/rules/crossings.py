"""The references that miss the definitions their file was built with, sorted by library."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse

from ..elf.symbols import GLOBAL, UNIQUE, Symbol
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, library_of
from ..loader.binding import Binder
from ..loader.process import Link, Process

# Meant to be replaced, or defined anew by every link.
_INTERPOSED_BY_DESIGN = re.compile(
    r"""_Z(n[wa][mj]|d[la]Pv) | PyInit_ | _(init|fini|end|edata|etext)$ | __(bss|data)_(start|end)
    | _*(bss_)?end_*$ | __(start|stop)_ | __(gmon|gcov|llvm_profile|[atm]san|ubsan|sanitizer)_
    | (__libc_|je_|tc_|mi_)?(malloc\w*|calloc|realloc(array)?|c?free(_sized)?|(posix_)?memalign
      |aligned_(m?alloc|free)|p?valloc|mallinfo2?|mallopt|mmap(64)?|munmap|sbrk)$""",
    re.VERBOSE,
)


@dataclass(frozen=True, eq=False)
class Crossing:
    file: Binary
    home: Binary  # the file itself, or the dependency that it was linked against
    provider: Binary
    library: Library | None
    strong: list[Symbol]  # home's definitions; data first
    inline: list[str]


def is_interposed_by_design(name: str) -> bool:
    return bool(_INTERPOSED_BY_DESIGN.match(name))


class Crossings:
    def __init__(self, binder: Binder) -> None:
        self._binder = binder
        # A file binds in many ways, which mostly differ in one provider.
        self._by_library = functools.cache(lambda *key: list(_by_library(*key)))

    def of(self, process: Process, link: Link) -> Iterator[Crossing]:
        file = link.file
        foreign = [
            item for item in link.bindings.foreign.items() if item[0].role is not Role.SYSTEM
        ]
        expected = self._binder.bind(file, process.dependencies(file)).foreign if foreign else {}
        for provider, names in foreign:
            homes = {
                home: names & wanted for home, wanted in expected.items() if home is not provider
            }
            homes[file] = frozenset(filterfalse(file.symbols.imports.__contains__, names))
            homes[file] -= file.symbols.copied
            for home, moved in homes.items():
                yield from self._by_library(file, home, provider, moved) if moved else ()


def _by_library(
    file: Binary, home: Binary, provider: Binary, names: frozenset[str]
) -> Iterator[Crossing]:
    groups: dict[Library | None, Crossing] = {}
    theirs = provider.symbols
    for name in sorted(names):
        if name not in theirs.exports or name in theirs.copied or _INTERPOSED_BY_DESIGN.match(name):
            continue
        library, symbol = library_of(name), home.symbols.definition(name)
        if library not in groups:
            groups[library] = Crossing(file, home, provider, library, [], [])
        if _is_inline(symbol, provider, library):
            groups[library].inline.append(name)
        else:
            groups[library].strong.append(symbol)
    # Not every symbol of a library looks like it, so strays go with the library that crosses.
    known = [one for one in groups.values() if one.library and not one.library.stable_abi]
    largest = max(known, key=lambda one: len(one.strong), default=None)
    if largest and largest.strong and (strays := groups.pop(None, None)):
        largest.strong.extend(strays.strong)
    for crossing in groups.values():
        crossing.strong.sort(key=lambda s: (library_of(s.name) is None, not s.is_data))
        yield crossing


def _is_inline(symbol: Symbol, provider: Binary, library: Library | None) -> bool:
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
    return symbol.size == provider.symbols.definition(symbol.name).size
