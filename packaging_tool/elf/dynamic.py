"""The dynamic section, and the version tables that it points to."""

import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_D_TAG_MIPS

from .hashed import HashTable
from .header import MalformedElfError, parse
from .image import Image

_TAG_NUMBERS: dict[str, Any] = {**ENUM_D_TAG_COMMON, **ENUM_D_TAG_MIPS}
_BASE_VERSION = 1  # VER_FLG_BASE: names the file itself, and versions no symbol
_WEAK_VERSION = 2
_MOST_TAGS = 1 << 16
_MOST_VERSIONS = 1 << 10


class Dynamic:
    """A file's dynamic section."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._values: dict[int, list[int]] = {}
        if segment := image.segment("PT_DYNAMIC"):
            entry = struct.Struct(image.header.order + 2 * image.header.word)
            count = min(segment.file_size // entry.size, _MOST_TAGS)
            for tag, value in entry.iter_unpack(image.table(segment.address, count * entry.size)):
                if not tag:
                    break
                self._values.setdefault(tag, []).append(value)
            self.addresses("DT_STRTAB", "DT_STRSZ")
            if "DT_STRTAB" not in self or "DT_SYMTAB" not in self:
                raise MalformedElfError("its dynamic section names no symbol table")

    def __contains__(self, tag: str) -> bool:
        return _TAG_NUMBERS[tag] in self._values

    def __getitem__(self, tag: str) -> int:
        """The tag's value; 0 if it is absent."""
        return self._values.get(_TAG_NUMBERS[tag], [0])[-1]

    def addresses(self, start: str, size: str) -> range:
        if self[size] > self.image.size:
            raise MalformedElfError(f"its {size} is larger than the file", self.image.path)
        return range(self[start], self[start] + self[size])

    def table(self, start: str, size: str) -> bytes:
        return self.image.table(self[start], self[size])

    def strings(self, tag: str) -> tuple[str, ...]:
        return tuple(map(self._string, self._values.get(_TAG_NUMBERS[tag], ())))

    def defined_versions(self) -> dict[int, str]:
        structs = self.image.header.structs
        versions = {}
        for address, row in self._chain(structs.Elf_Verdef, self["DT_VERDEF"], "vd_next"):
            if not row.vd_flags & _BASE_VERSION:
                name = parse(structs.Elf_Verdaux, self.image.peek(address + row.vd_aux, 8))
                versions[row.vd_ndx] = self._string(name.vda_name)
        return versions

    def needed_versions(self) -> Iterator[tuple[int, str, str, bool]]:
        """(index, library, version, whether the load fails without it)."""
        structs = self.image.header.structs
        for address, row in self._chain(structs.Elf_Verneed, self["DT_VERNEED"], "vn_next"):
            library = self._string(row.vn_file)
            for _, need in self._chain(structs.Elf_Vernaux, address + row.vn_aux, "vna_next"):
                required = not need.vna_flags & _WEAK_VERSION
                yield need.vna_other, library, self._string(need.vna_name), required

    def symbol_count(self) -> int:
        """Without a GNU hash table, and without section headers."""
        image = self.image
        if "DT_HASH" in self:
            wide = image.header.bits == 64 and image.header.machine in ("EM_S390", "EM_ALPHA")
            return image.numbers(image.table(self["DT_HASH"], 16), "Q" if wide else "I")[1]
        return self["DT_MIPS_SYMTABNO"] if image.header.machine == "EM_MIPS" else 0

    def gnu_hash_table(self) -> HashTable | None:
        if "DT_GNU_HASH" not in self:
            return None
        image, address = self.image, self["DT_GNU_HASH"]
        bucket_count, first, words, shift = image.numbers(image.table(address, 16), "I")
        bits = image.header.bits
        bloom = image.numbers(image.table(address + 16, words * bits // 8), image.header.word)
        address += 16 + words * bits // 8
        buckets = image.numbers(image.table(address, 4 * bucket_count), "I")
        address += 4 * bucket_count
        last = max(buckets, default=0) - first
        if last < 0 or not any(buckets):
            return HashTable(first, buckets, (), bloom, bits, shift)
        if not words or shift >= bits:
            raise MalformedElfError("its symbol hash table has no Bloom filter")
        for length, entry in enumerate(image.numbers(image.peek(address + 4 * last, 4096), "I"), 1):
            if entry & 1:
                chain = image.numbers(image.table(address, 4 * (last + length)), "I")
                return HashTable(first, buckets, chain, bloom, bits, shift)
        raise MalformedElfError("its symbol hash table has no end")

    def _chain(self, structure: Any, address: int, link: str) -> Iterator[tuple[int, Any]]:
        for _ in range(_MOST_VERSIONS if address else 0):
            row = parse(structure, self.image.peek(address, 20))
            yield address, row
            if not row[link]:
                return
            address += row[link]

    def _string(self, offset: int) -> str:
        if offset >= self["DT_STRSZ"]:
            raise MalformedElfError("a name lies outside its string table")
        start = self.image.offsets(self["DT_STRTAB"] + offset, 1).start
        data = self.image.mapping()
        return data[start : data.find(b"\0", start)].decode(errors="replace")
