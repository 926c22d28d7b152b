"""Dynamic relocations, read in bulk."""

import functools
from array import array
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from .dynamic import Dynamic

_DT_RELA = 7
_COPY_TYPES = {
    "EM_386": 5,
    "EM_X86_64": 5,
    "EM_ARM": 20,
    "EM_AARCH64": 1024,
    "EM_PPC": 19,
    "EM_PPC64": 19,
    "EM_S390": 9,
    "EM_RISCV": 4,
    "EM_LOONGARCH": 4,
    "EM_MIPS": 126,
}


class Relocation(NamedTuple):
    symbol: int  # an index; 0 for an address within the file
    addend: int


class _Table:
    def __init__(self, dynamic: Dynamic, data: bytes, has_addends: bool) -> None:
        self._image = image = dynamic.image
        self._data = data
        self._columns = 3 if has_addends else 2
        self._wide = image.header.bits == 64

    @functools.cached_property
    def _words(self) -> "array[int]":
        return self._image.numbers(self._data, self._image.header.word)

    @functools.cached_property
    def _rows(self) -> dict[int, int]:
        places = self._words[:: self._columns]
        return dict(zip(places, range(len(places)), strict=True))

    @functools.cached_property
    def symbols(self) -> Sequence[int]:
        if not self._wide:
            return [info >> 8 for info in self._words[1 :: self._columns]]
        header = self._image.header
        first = header.order == ">" or header.machine == "EM_MIPS"
        return self._image.numbers(self._data, "I")[2 if first else 3 :: 2 * self._columns]

    def symbols_of_type(self, kind: int) -> Iterator[int]:
        mask = 0xFFFFFFFF if self._wide else 0xFF
        infos = self._words[1 :: self._columns]
        return compress(self.symbols, (info & mask == kind for info in infos))

    def at(self, address: int) -> Relocation | None:
        row = self._rows.get(address)
        if row is None:
            return None
        symbol = self.symbols[row]
        if self._columns == 3:
            return Relocation(symbol, self._words[3 * row + 2])
        return Relocation(symbol, 0 if symbol else self._image.word(address))


class Relocations:
    def __init__(self, dynamic: Dynamic) -> None:
        self._dynamic = dynamic
        calls = dynamic.table("DT_JMPREL", "DT_PLTRELSZ")
        self._calls = _Table(dynamic, calls, dynamic["DT_PLTREL"] == _DT_RELA)
        self._data = [
            _Table(dynamic, dynamic.table("DT_RELA", "DT_RELASZ"), True),
            _Table(dynamic, dynamic.table("DT_REL", "DT_RELSZ"), False),
        ]

    def called(self) -> set[int]:
        return set(self._calls.symbols) - {0}

    def addressed(self) -> set[int]:
        """The symbols whose address is taken, as opposed to only called through the PLT."""
        dynamic = self._dynamic
        indexes = set[int]().union(*(table.symbols for table in self._data))
        if dynamic.image.header.machine == "EM_MIPS":  # its GOT needs no relocations
            last = min(dynamic["DT_MIPS_SYMTABNO"], dynamic.image.size)
            indexes.update(range(dynamic["DT_MIPS_GOTSYM"], last))
        indexes.discard(0)
        return indexes

    def copied(self) -> set[int]:
        kind = _COPY_TYPES.get(self._dynamic.image.header.machine, -1)
        return {index for table in self._data for index in table.symbols_of_type(kind)}

    def at(self, address: int) -> Relocation | None:
        for table in (self._calls, *self._data):
            if found := table.at(address):
                return found
        return None
