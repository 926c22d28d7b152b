"""Dynamic relocations, read in bulk."""

import bisect
import functools
import operator
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .columns import rows_with
from .dynamic import Dynamic
from .image import Image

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
# The relocations of initial-exec TLS, which must lie at a fixed distance from the thread pointer.
_STATIC_TLS_TYPES = {
    "EM_386": (14, 37),
    "EM_X86_64": (18, 23),
    "EM_ARM": (19,),
    "EM_AARCH64": (1030,),
    "EM_PPC": (73,),
    "EM_PPC64": (73,),
    "EM_S390": (56,),
    "EM_RISCV": (10, 11),
    "EM_LOONGARCH": (10, 11),
}
_TLS_DESCRIPTOR_TYPES = {"EM_X86_64": (36,), "EM_AARCH64": (1031,)}


class Relocation(NamedTuple):
    """What the loader stores at one place."""

    symbol: int  # an index; 0 for an address within the file
    addend: int


class _Table:
    """Relocations of one kind. Each column is read when it is first needed."""

    def __init__(self, image: Image, addresses: range, has_addends: bool) -> None:
        self._image, self._addresses = image, addresses
        self._columns = 3 if has_addends else 2
        self._wide = image.header.bits == 64
        self._bands: dict[int, dict[int, int]] = {}

    @functools.cached_property
    def _bytes(self) -> bytes:
        size = self._addresses.stop - self._addresses.start
        size -= size % (self._columns * self._image.header.bits // 8)
        return self._image.table(self._addresses.start, size)

    @functools.cached_property
    def _words(self) -> Sequence[int]:
        return self._image.numbers(self._bytes, self._image.header.word)

    @functools.cached_property
    def _places(self) -> Sequence[int]:
        return self._words[:: self._columns]

    def row_if_sorted(self, address: int) -> int | None:
        """Linkers sort by place all but the data relocations that name a symbol."""
        places = self._places
        if not places or not places[0] <= address <= places[-1]:
            return None
        row = bisect.bisect_left(places, address)
        return row if row < len(places) and places[row] == address else None

    def row_if_unsorted(self, address: int) -> int | None:
        """Only places near those asked about are indexed: a table can have half a million."""
        if self._is_sorted:
            return None
        band = address >> 16 & 0xFF
        if band not in self._bands:
            rows = rows_with(self._band_column, band)
            self._bands[band] = dict(zip(map(self._places.__getitem__, rows), rows, strict=True))
        return self._bands[band].get(address)

    @functools.cached_property
    def _is_sorted(self) -> bool:
        return all(map(operator.lt, self._places, self._places[1:]))

    @functools.cached_property
    def _band_column(self) -> bytes:
        header = self._image.header
        byte = 2 if header.order == "<" else header.bits // 8 - 3
        return self._bytes[byte :: self._columns * header.bits // 8]

    @property
    def symbols(self) -> Sequence[int]:
        if not self._wide:
            return [info >> 8 for info in self._words[1 :: self._columns]]
        halves = self._image.numbers(self._bytes, "I")
        return halves[2 if self._symbol_comes_first else 3 :: 2 * self._columns]

    @property
    def types(self) -> set[int]:
        if not self._wide:
            return {info & 0xFF for info in self._words[1 :: self._columns]}
        halves = self._image.numbers(self._bytes, "I")
        return set(halves[3 if self._symbol_comes_first else 2 :: 2 * self._columns])

    @property
    def last_place(self) -> int:
        return max(self._places, default=0)

    @property
    def _symbol_comes_first(self) -> bool:
        return self._image.header.order == ">" or self._image.header.machine == "EM_MIPS"

    def places_of(self, symbol: int) -> Iterator[int]:
        wanted, column = array("I", [symbol]).tobytes(), self._symbol_column
        found = column.find(wanted)
        while found >= 0:
            if not found % 4:
                yield self._places[found // 4]
            found = column.find(wanted, found + 1)

    @functools.cached_property
    def _symbol_column(self) -> bytes:
        return array("I", self.symbols).tobytes()

    def symbols_of_type(self, kind: int) -> Iterator[int]:
        header, mask = self._image.header, 0xFFFFFFFF if self._wide else 0xFF
        word = header.bits // 8
        lowest_bytes = self._bytes[
            word if header.order == "<" else 2 * word - 1 :: self._columns * word
        ]
        for row in rows_with(lowest_bytes, kind & 0xFF):
            if self._words[self._columns * row + 1] & mask == kind:
                yield self[row].symbol

    def __getitem__(self, row: int) -> Relocation:
        info = self._words[self._columns * row + 1]
        is_swapped = self._symbol_comes_first and self._image.header.order == "<"
        symbol = info >> 8 if not self._wide else info & 0xFFFFFFFF if is_swapped else info >> 32
        if self._columns == 3:
            return Relocation(symbol, self._words[3 * row + 2])
        return Relocation(symbol, 0 if symbol else self._image.word(self._places[row]))


class Relocations:
    """All of a file's dynamic relocations."""

    def __init__(self, dynamic: Dynamic) -> None:
        self._dynamic, image = dynamic, dynamic.image
        calls = dynamic.addresses("DT_JMPREL", "DT_PLTRELSZ")
        self._calls = _Table(image, calls, dynamic["DT_PLTREL"] == _DT_RELA)
        self._relative, self._data = [], []
        for tag, has_addends in (("DT_RELA", True), ("DT_REL", False)):
            if addresses := dynamic.addresses(tag, f"{tag}SZ"):
                # The leading ones name no symbol, and the dynamic section says how many they are.
                size = dynamic[f"{tag}COUNT"] * (2 + has_addends) * image.header.bits // 8
                self._relative.append(_Table(image, addresses[:size], has_addends))
                self._data.append(_Table(image, addresses[size:], has_addends))
        self._tables = (*self._data, self._calls, *self._relative)

    def called(self) -> Sequence[int]:
        return self._calls.symbols

    def types(self) -> frozenset[int]:
        """The types of all but the leading relative ones, whose type the loader does not read."""
        return frozenset(kind for table in (*self._data, self._calls) for kind in table.types)

    def last_place(self) -> int:
        return max(table.last_place for table in self._tables)

    def addressed(self) -> list[Sequence[int]]:
        """The symbols whose address is taken, as opposed to only called through the PLT."""
        dynamic = self._dynamic
        columns = [table.symbols for table in self._data]
        if dynamic.image.header.machine == "EM_MIPS":  # its GOT needs no relocations
            last = min(dynamic["DT_MIPS_SYMTABNO"], dynamic.image.size)
            columns.append(range(dynamic["DT_MIPS_GOTSYM"], last))
        return columns

    def copied(self) -> set[int]:
        kind = _COPY_TYPES.get(self._dynamic.image.header.machine, -1)
        return {index for table in self._data for index in table.symbols_of_type(kind)}

    def places_of(self, symbol: int) -> list[int]:
        """The slots that are filled with a symbol's address."""
        return [place for table in (self._calls, *self._data) for place in table.places_of(symbol)]

    def at(self, address: int) -> Relocation | None:
        for find in (_Table.row_if_sorted, _Table.row_if_unsorted):
            for table in self._tables:
                if (row := find(table, address)) is not None:
                    return table[row]
        return None

    def in_static_tls(self) -> set[int]:
        return self._of_types(_STATIC_TLS_TYPES)

    def through_tls_descriptors(self) -> set[int]:
        return self._of_types(_TLS_DESCRIPTOR_TYPES)

    def _of_types(self, types: Mapping[str, tuple[int, ...]]) -> set[int]:
        kinds, tables = (
            types.get(self._dynamic.image.header.machine, ()),
            (*self._data, self._calls),
        )
        return {
            index for table in tables for kind in kinds for index in table.symbols_of_type(kind)
        }
