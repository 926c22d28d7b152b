"""Follow the pointers in a file's data, as they will be once it is relocated."""

import bisect
import functools
from collections.abc import Sequence
from typing import NamedTuple

from .file import ElfFile
from .symbols import Symbol

_SORTED_TABLE = b"\x03\x3b"  # a 4-byte count, then offsets from the table's header
_LONGEST_STRING = 4096


class Pointer(NamedTuple):
    """Where a pointer leads."""

    address: int  # 0 if it leaves the file
    symbol: Symbol | None = None


class Pointers:
    """A file's pointers, strings and function boundaries."""

    def __init__(self, elf: ElfFile) -> None:
        self._symbols = elf.symbols
        self._contents = elf.mapped
        self.image = elf.mapped.image
        self.function_around = functools.lru_cache(1 << 16)(self._function_around)

    def at(self, address: int) -> Pointer:
        relocation = self._contents.relocations.at(address)
        if not relocation:
            return Pointer(self.image.word(address))
        if not relocation.symbol:
            return Pointer(relocation.addend)
        symbol = self._symbols.at(relocation.symbol)
        return Pointer(symbol.address + relocation.addend if symbol.defined else 0, symbol)

    def string(self, address: int, length: int | None = None) -> str | None:
        """The printable text at `address`, up to `length` or its terminator."""
        data = self.image.peek(address, _LONGEST_STRING) if address > 64 else b""
        text = data.partition(b"\0")[0][:length].decode(errors="replace")
        return text if text and text.isprintable() and length in (None, len(text)) else None

    @functools.cached_property
    def _unwind_table(self) -> tuple[int, Sequence[int]]:
        """Where functions start, from `.eh_frame_hdr`, which stripping leaves in place."""
        segment = self.image.segment("PT_GNU_EH_FRAME")
        if not segment or self.image.peek(segment.address + 2, 2) != _SORTED_TABLE:
            return 0, ()
        table = self.image.peek(segment.address + 12, max(segment.file_size - 12, 0))
        return segment.address, self.image.numbers(table, "i")[::2]

    def _function_around(self, address: int) -> range:
        """From the last known function start at or before `address` to the next one."""
        base, starts = self._unwind_table
        position = bisect.bisect_right(starts, address - base)
        start = base + starts[position - 1] if position else 0
        return range(start, base + starts[position] if position < len(starts) else 1 << 63)

    def is_function(self, address: int) -> bool:
        return address > 0 and self.function_around(address).start == address
