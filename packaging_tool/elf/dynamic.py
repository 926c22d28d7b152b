"""The dynamic section, and the version tables that it points to."""

import struct
from collections.abc import Iterator

from packaging_tool.base import limits

from .header import MalformedElfError, fields_of
from .image import Image
from .names import HashTable

_TAG_NUMBERS = {
    "DT_NEEDED": 1,
    "DT_PLTRELSZ": 2,
    "DT_HASH": 4,
    "DT_STRTAB": 5,
    "DT_SYMTAB": 6,
    "DT_RELA": 7,
    "DT_RELASZ": 8,
    "DT_RELAENT": 9,
    "DT_STRSZ": 10,
    "DT_INIT": 12,
    "DT_SONAME": 14,
    "DT_RPATH": 15,
    "DT_SYMBOLIC": 16,
    "DT_REL": 17,
    "DT_RELSZ": 18,
    "DT_PLTREL": 20,
    "DT_DEBUG": 21,
    "DT_JMPREL": 23,
    "DT_BIND_NOW": 24,
    "DT_INIT_ARRAY": 25,
    "DT_INIT_ARRAYSZ": 27,
    "DT_RUNPATH": 29,
    "DT_FLAGS": 30,
    "DT_RELR": 36,
    "DT_ANDROID_REL": 0x6000000F,
    "DT_ANDROID_RELA": 0x60000011,
    "DT_ANDROID_RELR": 0x6FFFE000,
    "DT_GNU_HASH": 0x6FFFFEF5,
    "DT_VERSYM": 0x6FFFFFF0,
    "DT_RELACOUNT": 0x6FFFFFF9,
    "DT_RELCOUNT": 0x6FFFFFFA,
    "DT_FLAGS_1": 0x6FFFFFFB,
    "DT_VERDEF": 0x6FFFFFFC,
    "DT_VERNEED": 0x6FFFFFFE,
    "DT_MIPS_SYMTABNO": 0x70000011,
    "DT_MIPS_GOTSYM": 0x70000013,
    "DT_AUXILIARY": 0x7FFFFFFD,
    "DT_FILTER": 0x7FFFFFFF,
}
_BASE_VERSION = 1  # VER_FLG_BASE: names the file itself, and versions no symbol
_WEAK_VERSION = 2


class Dynamic:
    """A file's dynamic section."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._values: dict[int, list[int]] = {}
        if segment := image.segment("PT_DYNAMIC"):
            entry = struct.Struct(image.header.order + 2 * image.header.word)
            count = segment.file_size // entry.size
            if count > limits.DYNAMIC_ENTRIES:
                raise MalformedElfError(f"it has over {limits.DYNAMIC_ENTRIES:,} dynamic entries")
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
        versions = {}
        for address, (flags, index, names) in self._chain("2xHH6xII", self["DT_VERDEF"]):
            if not flags & _BASE_VERSION:
                versions[index] = self._string(self._version_row("I", address + names)[0])
        return versions

    def needed_versions(self) -> Iterator[tuple[int, str, str, bool]]:
        """(index, library, version, whether the load fails without it)."""
        for address, (file, needs) in self._chain("4xIII", self["DT_VERNEED"]):
            library = self._string(file)
            for _, (flags, index, name) in self._chain("4xHHII", address + needs):
                yield index, library, self._string(name), not flags & _WEAK_VERSION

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

    def _chain(self, layout: str, address: int) -> Iterator[tuple[int, list[int]]]:
        """The last field of each row is the distance to the next."""
        if not address:
            return
        for _ in range(limits.DYNAMIC_ENTRIES):
            *fields, distance = self._version_row(layout, address)
            yield address, fields
            if not distance:
                return
            address += distance
        raise MalformedElfError(f"it has over {limits.DYNAMIC_ENTRIES:,} symbol versions")

    def _version_row(self, layout: str, address: int) -> tuple[int, ...]:
        image = self.image
        return fields_of("version table", image.header.order + layout, image.peek(address, 20))

    def _string(self, offset: int) -> str:
        if offset >= self["DT_STRSZ"]:
            raise MalformedElfError("a name lies outside its string table")
        start = self.image.offsets(self["DT_STRTAB"] + offset, 1).start
        data = self.image.mapping()
        return data[start : data.find(b"\0", start)].decode(errors="replace")
