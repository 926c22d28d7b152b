"""What is learnt about files during one audit, each thing at most once."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from ..elf.file import ElfFile
from ..inputs.model import Binary
from .catalogue import Library
from .copies import LibraryCopy, find_copies

if TYPE_CHECKING:
    from .registrations import StartupCode

_BUILD_ID = b"\x03\0\0\0GNU\0", b"\0\0\0\x03GNU\0"


class Knowledge:
    def __init__(self) -> None:
        self._copies: dict[Binary, dict[str, LibraryCopy]] = {}
        self._startup: dict[Binary, StartupCode] = {}
        self._originals: dict[Binary, Binary] = {}
        self.identical = functools.cache(_identical)

    def copies(self, file: Binary) -> dict[str, LibraryCopy]:
        if file in self._originals and file not in self._copies:
            known = self.copies(self._originals[file])
            self._copies[file] = {name: replace(copy, file=file) for name, copy in known.items()}
        if file not in self._copies:
            self._copies[file] = find_copies(file)
        return self._copies[file]

    def prepare(self, file: Binary) -> None:
        """Learn ahead of time what the rules ask about every file."""
        for copy in self.copies(file).values():
            _ = copy.exported

    def same_code(self, changed: Binary, original: Binary) -> None:
        """State that a "what if?" changed only a file's symbol table."""
        self._originals[changed] = original

    def startup(self, file: Binary) -> "StartupCode | None":
        """None on machines whose code we cannot read."""
        from ..elf.code.calls import can_read_code
        from .registrations import StartupCode

        file = self._originals.get(file, file)
        if file not in self._startup and can_read_code(file.elf):
            self._startup[file] = StartupCode(file)
        return self._startup.get(file)

    def describe(self, file: Binary, library: Library | None) -> str:
        """For example `LLVM 14.0.6, `, ready to go before more words."""
        copy = self.copies(file).get(library.name) if library and library.copy else None
        return f"{copy}, " if copy else ""

    def are_different_builds(
        self, one: Binary, other: Binary, library: Library | None, objects: list[str]
    ) -> bool:
        """`objects` are symbols that both export, whose sizes may tell the builds apart."""
        if one.distribution != other.distribution:
            return not self.identical(one.elf, other.elf)
        if library and library.copy:
            copies = (self.copies(file).get(library.name) for file in (one, other))
            if len({copy.version for copy in copies if copy and copy.version}) > 1:
                return True
        pairs = ((one.symbols.definition(n), other.symbols.definition(n)) for n in objects)
        return any(a.is_data and b.is_data and a.size != b.size for a, b in pairs)


def _identical(one: ElfFile, other: ElfFile) -> bool:
    """Whether two files are one link's output, stripped or patched at most."""
    if not one.contents or not other.contents:
        return False
    if (first := _build_id(one)) and (second := _build_id(other)):
        return first == second
    if len(one.symbols.imports) != len(other.symbols.imports) or {*one.symbols.exports} != {
        *other.symbols.exports
    }:
        return False
    images = one.contents.image, other.contents.image
    for name in one.symbols.exports:
        a, b = one.symbols.definition(name), other.symbols.definition(name)
        if a.size != b.size or images[0].peek(a.address, a.size) != images[1].peek(
            b.address, b.size
        ):
            return False
    return True


def _build_id(elf: ElfFile) -> bytes:
    assert elf.contents
    image = elf.contents.image
    for segment in image.segments:
        if segment.kind == "PT_NOTE":
            notes = image.peek(segment.address, min(segment.file_size, 1024))
            if identifier := notes.partition(_BUILD_ID[image.header.order == ">"])[2][:8]:
                return identifier
    return b""
