"""The file header, segments and sections."""

import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from elftools.construct.core import ConstructError
from elftools.elf.enums import ENUM_P_TYPE_BASE
from elftools.elf.structs import ELFStructs

from ..errors import InputError

MAGIC = b"\x7fELF"
HEADER_BYTES = 64
_EXECUTABLE, _WRITABLE = 1, 2
_SEGMENT_KINDS = {number: name for name, number in ENUM_P_TYPE_BASE.items()}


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


@dataclass(frozen=True)
class Header:
    """The start of an ELF file."""

    bits: int
    order: str  # a `struct` prefix
    machine: str
    kind: str
    entry: int
    segment_table: range
    section_table: range

    @property
    def structs(self) -> ELFStructs:
        return _structs(self.bits, self.order)

    @property
    def word(self) -> str:
        return "Q" if self.bits == 64 else "I"

    def segments(self, table: bytes) -> Iterator[Segment]:
        """Read in bulk, as a wheel can hold a thousand such tables."""
        row = struct.Struct(self.order + ("IIQQ8xQQ8x" if self.bits == 64 else "III4xIII4x"))
        if len(table) % row.size:
            raise MalformedElfError("its program headers are cut short")
        for kind, *fields in row.iter_unpack(table):
            flags = fields.pop(0 if self.bits == 64 else -1)
            offset, address, file_size, memory_size = fields
            name = _SEGMENT_KINDS.get(kind, "")
            yield Segment(name, offset, address, file_size, memory_size, flags)

    def sections(self, table: bytes) -> Iterator[Section]:
        for start in range(0, len(table), self.section_table.step):
            row = parse(self.structs.Elf_Shdr, table[start : start + self.section_table.step])
            yield Section(str(row.sh_type), row.sh_offset, row.sh_size, row.sh_link)


def parse(structure: Any, data: bytes) -> Any:
    try:
        return structure.parse(data)
    except ConstructError as error:
        raise MalformedElfError(f"its {structure.name} is cut short or invalid") from error


def read_header(head: bytes) -> Header:
    """Parse the first `HEADER_BYTES` of a file that starts with `MAGIC`."""
    if len(head) < 7 or head[4] not in (1, 2) or head[5] not in (1, 2) or head[6] != 1:
        raise MalformedElfError("no valid header follows the ELF magic")
    bits, order = 32 * head[4], "<>"[head[5] - 1]
    row = parse(_structs(bits, order).Elf_Ehdr, head)
    if row.e_type == "ET_NONE":
        raise MalformedElfError("its header names no file type")
    if row.e_phnum and row.e_phentsize != (56 if bits == 64 else 32):
        raise MalformedElfError("its program headers have the wrong size")
    return Header(
        bits,
        order,
        str(row.e_machine),
        str(row.e_type),
        row.e_entry,
        _table(row.e_phoff, row.e_phnum, row.e_phentsize),
        _table(row.e_shoff, row.e_shnum, row.e_shentsize),
    )


def _table(offset: int, count: int, size: int) -> range:
    return range(offset, offset + count * size, size) if offset and count and size else range(0)


@functools.cache
def _structs(bits: int, order: str) -> ELFStructs:
    structs = ELFStructs(little_endian=order == "<", elfclass=bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs
