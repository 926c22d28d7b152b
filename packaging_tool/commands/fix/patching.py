"""The edits that fit in place. No other byte of the file changes."""

import struct
from collections.abc import Mapping
from typing import BinaryIO

from packaging_tool.elf.file import ElfFile
from packaging_tool.elf.symbols import LOCAL, UNIQUE, WEAK

from .edits import Edits

_VISIBILITY, _HIDDEN, _PROTECTED = 3, 2, 3
_READ_AND_WRITE = 6
_PT_GNU_STACK = 0x6474E551


def patch_symbols(elf: ElfFile, edits: Edits, copy: BinaryIO) -> None:
    symbols, contents = elf.symbols, elf.mapped
    row_size, info_at = (24, 4) if contents.image.header.bits == 64 else (16, 12)
    visibilities = {
        index: visibility
        for names, visibility in ((edits.hidden, _HIDDEN), (edits.protected, _PROTECTED))
        for name in names
        for index in (symbols.exports[name], *symbols.other_versions.get(name, ()))
    }
    start = contents.image.offsets(contents.dynamic["DT_SYMTAB"], row_size).start
    copy.seek(start)
    table = bytearray(copy.read(row_size * (max(visibilities, default=-1) + 1)))
    for index, visibility in visibilities.items():
        place = index * row_size + info_at
        info, other = table[place : place + 2]
        binding = WEAK if info >> 4 == UNIQUE else info >> 4
        if edits.makes_local and visibility == _HIDDEN:
            binding = LOCAL
        # The other bits hold the local entry point on ppc64le.
        other = other & ~_VISIBILITY | visibility
        struct.pack_into("BB", table, place, binding << 4 | info & 15, other)
    copy.seek(start)
    copy.write(table)


def patch_names(elf: ElfFile, names: Mapping[str, str], copy: BinaryIO) -> None:
    """Each new name must be as long as the old one."""
    image, dynamic = elf.mapped.image, elf.mapped.dynamic
    strings = dynamic.table("DT_STRTAB", "DT_STRSZ")
    for old, new in names.items():
        strings = strings.replace(f"{old}\0".encode(), f"{new}\0".encode())
    copy.seek(image.offsets(dynamic["DT_STRTAB"], len(strings)).start)
    copy.write(strings)


def stack_header(elf: ElfFile) -> int | None:
    """The offset of `PT_GNU_STACK`, or else of a note's header, which the loader does without."""
    image = elf.mapped.image
    kinds = (segment.kind for segment in image.segments)
    offsets = dict(zip(kinds, image.header.segment_table, strict=True))
    return offsets.get("PT_GNU_STACK", offsets.get("PT_NOTE"))


def clear_stack(elf: ElfFile, copy: BinaryIO) -> None:
    header = elf.mapped.image.header
    copy.seek(stack_header(elf) or 0)
    if elf.mapped.image.segment("PT_GNU_STACK"):
        copy.seek(4 if header.bits == 64 else 24, 1)
        copy.write(struct.pack(f"{header.order}I", _READ_AND_WRITE))
    else:
        layout = "II48x" if header.bits == 64 else "I20xI4x"
        copy.write(struct.pack(header.order + layout, _PT_GNU_STACK, _READ_AND_WRITE))
