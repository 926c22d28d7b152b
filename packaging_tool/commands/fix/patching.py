"""Change symbols' binding and visibility in place. No other byte of the file moves."""

import struct
from pathlib import Path

from packaging_tool.elf.symbols import LOCAL, UNIQUE, WEAK

from .visibility import VisibilityChange

_VISIBILITY, _HIDDEN, _PROTECTED = 3, 2, 3


def patch(change: VisibilityChange, path: Path) -> None:
    """`path` is a whole copy of the changed file."""
    symbols, contents = change.file.symbols, change.file.elf.mapped
    is_wide = contents.image.header.bits == 64
    row_size, info_at = (24, 4) if is_wide else (16, 12)
    visibilities = {
        index: visibility
        for names, visibility in ((change.hidden, _HIDDEN), (change.protected, _PROTECTED))
        for name in names
        for index in (symbols.exports[name], *symbols.other_versions.get(name, ()))
    }
    start = contents.image.offsets(contents.dynamic["DT_SYMTAB"], row_size).start
    with path.open("rb+") as file:
        file.seek(start)
        table = bytearray(file.read(row_size * (max(visibilities) + 1)))
        for index, visibility in visibilities.items():
            place = index * row_size + info_at
            info, other = table[place : place + 2]
            binding = WEAK if info >> 4 == UNIQUE else info >> 4
            # musl ignores visibility in a linked file. ld refuses to link against a local symbol
            # among the global ones, so glibc's files do without.
            if change.is_for_musl and visibility == _HIDDEN:
                binding = LOCAL
            # The other bits hold the local entry point on ppc64le.
            other = other & ~_VISIBILITY | visibility
            struct.pack_into("BB", table, place, binding << 4 | info & 15, other)
        file.seek(start)
        file.write(table)
