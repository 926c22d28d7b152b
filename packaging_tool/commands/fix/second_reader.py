"""A file as pyelftools reads it, for the proof. It shares no code with what writes files.

pyelftools finds each table. The two with millions of rows are then unpacked in bulk.
"""

import functools
import mmap
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from elftools.common.utils import struct_parse
from elftools.elf.descriptions import describe_reloc_type
from elftools.elf.elffile import ELFFile

_WORD_TABLES = {"DT_RELA": "DT_RELASZ", "DT_REL": "DT_RELSZ", "DT_JMPREL": "DT_PLTRELSZ"}


class Symbol(NamedTuple):
    """A row of the dynamic symbol table."""

    name: bytes
    info: int
    other: int
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    """What the loader writes at one place."""

    place: int
    kind: str
    symbol: int
    addend: int | None  # None if the place itself holds it


class Reading:
    """What the loader would use of a file."""

    def __init__(self, file: BinaryIO, data: mmap.mmap) -> None:
        self.elf: Any = ELFFile(file)
        self.data, self.word = data, self.elf.elfclass // 8
        self._order = "<" if self.elf.little_endian else ">"
        self._number = struct.Struct(self._order + ("Q" if self.word == 8 else "I"))
        self._kind = functools.cache(lambda number: describe_reloc_type(number, self.elf))
        structs, start = self.elf.structs, self.elf["e_phoff"]
        self.headers = range(start, start + self.elf["e_phnum"] * self.elf["e_phentsize"])
        rows = self.headers[:: self.elf["e_phentsize"]]
        self.segments = [struct_parse(structs.Elf_Phdr, file, row) for row in rows]
        self.loads = [segment for segment in self.segments if segment.p_type == "PT_LOAD"]
        self.dynamic = next(part for part in self.segments if part.p_type == "PT_DYNAMIC")
        self.entries: list[tuple[str, int]] = []
        for address in range(0, self.dynamic.p_filesz, 2 * self.word):
            entry = self._parse(structs.Elf_Dyn, self.dynamic.p_vaddr + address)
            if entry.d_tag == "DT_NULL":
                break
            self.entries.append((str(entry.d_tag), entry.d_val))
        self.tags = dict(self.entries)
        self._strings = self.at(self.tags["DT_STRTAB"], self.tags["DT_STRSZ"])

    def largest_alignment(self) -> int:
        """That of a section; without sections, all that the segments leave possible."""
        rows = range(self.elf["e_shnum"])
        places = (self.elf["e_shoff"] + row * self.elf["e_shentsize"] for row in rows)
        headers = (struct_parse(self.elf.structs.Elf_Shdr, self.elf.stream, at) for at in places)
        alignments = [header.sh_addralign for header in headers]
        return int(max(alignments or [segment.p_align for segment in self.loads]))

    def mapped_section_headers(self) -> Iterator[range]:
        """patchelf puts them into a segment, though the loader never reads them."""
        offset, size = self.elf["e_shoff"], self.elf["e_shnum"] * self.elf["e_shentsize"]
        for segment in self.loads:
            if 0 <= offset - segment.p_offset < segment.p_filesz:
                start = segment.p_vaddr + offset - segment.p_offset
                yield range(start, start + size)

    def offset(self, address: int) -> int:
        for segment in self.loads:
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise LookupError(f"the address {address:#x} is in no loaded part of the file")

    def at(self, address: int, size: int) -> bytes:
        start = self.offset(address) if size else 0
        return self.data[start : start + size]

    def number(self, address: int) -> int:
        return int(self._number.unpack(self.at(address, self.word))[0])

    def string(self, offset: int) -> bytes:
        return self._strings[offset : self._strings.index(b"\0", offset)]

    def _parse(self, layout: Any, address: int) -> Any:
        return struct_parse(layout, self.elf.stream, self.offset(address))

    @functools.cached_property
    def tables(self) -> dict[str, range]:
        """The addresses of the loader's own tables, by the sections that describe them."""
        sections = [
            struct_parse(self.elf.structs.Elf_Shdr, self.elf.stream, offset)
            for number in range(self.elf.num_sections())
            for offset in [self.elf["e_shoff"] + number * self.elf["e_shentsize"]]
        ]
        sizes = {section.sh_addr: section.sh_size for section in sections if section.sh_size}
        names = ("DT_SYMTAB", "DT_HASH", "DT_GNU_HASH", "DT_VERSYM", "DT_VERNEED", "DT_VERDEF")
        starts = {name: self.tags[name] for name in names if name in self.tags}
        if not sizes.keys() >= set(starts.values()):
            raise LookupError("it has no section headers that tell how long its tables are")
        found = {name: range(start, start + sizes[start]) for name, start in starts.items()}
        for name, size in (
            _WORD_TABLES | {"DT_STRTAB": "DT_STRSZ", "DT_RELR": "DT_RELRSZ"}
        ).items():
            if name in self.tags:
                found[name] = range(self.tags[name], self.tags[name] + self.tags[size])
        return found

    def table(self, name: str) -> bytes:
        addresses = self.tables.get(name, range(0))
        return self.at(addresses.start, len(addresses))

    def symbols(self) -> Iterator[Symbol]:
        if self.word == 8:
            for name, *rest in struct.iter_unpack(f"{self._order}IBBHQQ", self.table("DT_SYMTAB")):
                yield Symbol(self.string(name), *rest)
        else:
            rows = struct.iter_unpack(f"{self._order}IIIBBH", self.table("DT_SYMTAB"))
            for name, value, size, info, other, section in rows:
                yield Symbol(self.string(name), info, other, section, value, size)

    def relocations(self) -> Iterator[Relocation]:
        type_bits = 32 if self.word == 8 else 8
        for name in _WORD_TABLES:
            has_addends = self.tags.get("DT_PLTREL") == 7 if name == "DT_JMPREL" else "A" in name
            layout = ("QQq" if self.word == 8 else "IIi")[: 3 if has_addends else 2]
            for place, info, *addend in struct.iter_unpack(self._order + layout, self.table(name)):
                symbol, kind = divmod(info, 1 << type_bits)
                yield Relocation(place, self._kind(kind), symbol, addend[0] if addend else None)
        place = 0
        for (entry,) in self._number.iter_unpack(self.table("DT_RELR")):
            # An even entry is a place. An odd one has a bit for each of the words that follow.
            bits, words = (entry >> 1, 8 * self.word - 1) if entry & 1 else (1, 1)
            place = place if entry & 1 else entry
            for word in range(words):
                if bits >> word & 1:
                    yield Relocation(place + word * self.word, "RELATIVE", 0, None)
            place += words * self.word

    def needed_versions(self) -> Iterator[tuple[bytes, bytes, int, int, int]]:
        """The library, and each version's name, hash, flags and index."""
        structs = self.elf.structs
        for address, need in self._chain(structs.Elf_Verneed, self.tags.get("DT_VERNEED"), "vn"):
            for _, row in self._chain(structs.Elf_Vernaux, address + need.vn_aux, "vna"):
                names = self.string(need.vn_file), self.string(row.vna_name)
                yield *names, row.vna_hash, row.vna_flags, row.vna_other

    def defined_versions(self) -> Iterator[tuple[bytes, int, int]]:
        """Each one's name, hash and index. The first only names the file, and is left out."""
        structs = self.elf.structs
        for address, row in self._chain(structs.Elf_Verdef, self.tags.get("DT_VERDEF"), "vd"):
            if not row.vd_flags & 1:
                name = self._parse(structs.Elf_Verdaux, address + row.vd_aux).vda_name
                yield self.string(name), row.vd_hash, row.vd_ndx

    def _chain(self, layout: Any, address: int | None, prefix: str) -> Iterator[tuple[int, Any]]:
        while address:
            row = self._parse(layout, address)
            yield address, row
            distance = row[f"{prefix}_next"]
            address = distance and address + distance
