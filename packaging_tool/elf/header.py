"""The file header, segments and sections."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging_tool.base.errors import InputError

MAGIC = b"\x7fELF"
HEADER_BYTES = 64
_EXECUTABLE, _WRITABLE = 1, 2
_FILE_KINDS = {1: "ET_REL", 2: "ET_EXEC", 3: "ET_DYN"}
_SEGMENT_KINDS = {
    1: "PT_LOAD",
    2: "PT_DYNAMIC",
    3: "PT_INTERP",
    4: "PT_NOTE",
    7: "PT_TLS",
    0x6474E551: "PT_GNU_STACK",
    0x6474E550: "PT_GNU_EH_FRAME",
    0x6474E552: "PT_GNU_RELRO",
    0x6474E553: "PT_GNU_PROPERTY",
}
_SECTION_KINDS = {2: "SHT_SYMTAB", 6: "SHT_DYNAMIC", 8: "SHT_NOBITS"}
_USUAL_MACHINES = {62: "EM_X86_64", 183: "EM_AARCH64"}


class MalformedElfError(InputError):
    """Raised without a file's name; whoever knows the name adds it."""

    def __init__(self, problem: str, path: Path | None = None) -> None:
        super().__init__(problem)
        self.path = path  # of the bytes, which may be a temporary copy


class Segment(NamedTuple):
    """A program header."""

    kind: str
    offset: int
    address: int
    file_size: int
    memory_size: int
    flags: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & _EXECUTABLE)

    @property
    def writable(self) -> bool:
        return bool(self.flags & _WRITABLE)

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.memory_size


class Section(NamedTuple):
    """A section header."""

    kind: str
    offset: int
    size: int
    link: int


@dataclass(eq=False)
class Header:
    """The start of an ELF file."""

    bits: int
    order: str  # a `struct` prefix
    machine: str
    kind: str
    entry: int
    segment_table: range
    section_table: range
    os_abi: int
    abi_version: int
    padding: bytes
    version: int

    @property
    def word(self) -> str:
        return "Q" if self.bits == 64 else "I"

    def segments(self, table: bytes) -> Iterator[Segment]:
        """Read in bulk, as a wheel can hold a thousand such tables."""
        row = struct.Struct(self.order + ("IIQQ8xQQQ" if self.bits == 64 else "III4xIIII"))
        if len(table) % row.size:
            raise MalformedElfError("its program headers are cut short")
        for kind, *fields in row.iter_unpack(table):
            flags = fields.pop(0 if self.bits == 64 else -2)
            offset, address, file_size, memory_size, alignment = fields
            name = _SEGMENT_KINDS.get(kind, "")
            yield Segment(name, offset, address, file_size, memory_size, flags, alignment)

    def sections(self, table: bytes) -> Iterator[Section]:
        layout = self.order + ("4xI16xQQI" if self.bits == 64 else "4xI8xIII")
        for start in range(0, len(table), self.section_table.step):
            row = table[start : start + self.section_table.step]
            kind, offset, size, link = fields_of("section header", layout, row)
            yield Section(_SECTION_KINDS.get(kind, ""), offset, size, link)


def fields_of(what: str, layout: str, data: bytes) -> tuple[int, ...]:
    try:
        return struct.unpack_from(layout, data)
    except struct.error as error:
        raise MalformedElfError(f"its {what} is cut short or invalid") from error


def read_header(head: bytes) -> Header:
    """Parse the first `HEADER_BYTES` of a file that starts with `MAGIC`."""
    if len(head) < 7 or head[4] not in (1, 2) or head[5] not in (1, 2) or head[6] != 1:
        raise MalformedElfError("no valid header follows the ELF magic")
    bits, order = 32 * head[4], "<>"[head[5] - 1]
    layout = order + ("16xHH4xQQQ6xHHHH2x" if bits == 64 else "16xHH4xIII6xHHHH2x")
    kind, machine, entry, *tables = fields_of("header", layout, head)
    segments_at, sections_at, segment_size, segments, section_size, sections = tables
    if not kind:
        raise MalformedElfError("its header names no file type")
    if segments and segment_size != (56 if bits == 64 else 32):
        raise MalformedElfError("its program headers have the wrong size")
    return Header(
        bits,
        order,
        _USUAL_MACHINES.get(machine) or _machine_name(machine),
        _FILE_KINDS.get(kind, str(kind)),
        entry,
        _table(segments_at, segments, segment_size),
        _table(sections_at, sections, section_size),
        head[7],
        head[8],
        head[9:16],
        fields_of("header", order + "20xI", head)[0],
    )


def _table(offset: int, count: int, size: int) -> range:
    return range(offset, offset + count * size, size) if offset and count and size else range(0)


def _machine_name(number: int) -> str:
    from elftools.elf.enums import ENUM_E_MACHINE  # which takes as long as a small audit's rules

    names = {value: name for name, value in ENUM_E_MACHINE.items()}
    return names.get(number, str(number))
