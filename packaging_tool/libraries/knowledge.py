"""What is learnt about files during one audit, each thing at most once."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar, cast

from ..elf.file import ElfFile
from ..elf.hashed import common
from ..inputs.model import Binary
from .answers import Answers
from .catalogue import Library, is_allocator, libraries, recognised
from .copies import LibraryCopy, find_copies
from .sentinels import exposed_users
from .system import system_library
from .type_keys import binding_libraries, type_names

if TYPE_CHECKING:
    from .bound_types import BoundTypes
    from .registrations import StartupCode

_Fact = TypeVar("_Fact")
_BUILD_ID = b"\x03\0\0\0GNU\0", b"\0\0\0\x03GNU\0"


class Knowledge:
    """Answers about single files, which hold in every scenario."""

    def __init__(self) -> None:
        self.answers = Answers()
        self._copies: dict[Binary, dict[str, LibraryCopy]] = {}
        self._startup: dict[Binary, StartupCode] = {}
        self._originals: dict[Binary, Binary] = {}
        self._types: dict[Binary, BoundTypes] = {}
        self.libraries_in = functools.cache(_libraries_in)
        self.exposed_users = functools.cache(lambda file: list(exposed_users(file)))
        self.binding_libraries = functools.cache(lambda file: list(binding_libraries(file)))
        self.type_names = functools.cache(type_names)
        self._own_facts: dict[tuple[object, ...], object] = {}
        self.identical = functools.cache(_identical)

    def copies(self, file: Binary) -> dict[str, LibraryCopy]:
        if file in self._originals and file not in self._copies:
            known = self.copies(self._originals[file])
            self._copies[file] = {name: replace(copy, file=file) for name, copy in known.items()}
        if file not in self._copies:
            self._copies[file] = find_copies(file)
        return self._copies[file]

    def about(self, find: Callable[..., _Fact], *files: Binary) -> _Fact:
        """Keeps what a rule finds out about files, for every later set of scenarios."""
        if (find, *files) not in self._own_facts:
            self._own_facts[find, *files] = find(*files)
        return cast(_Fact, self._own_facts[find, *files])

    def same_code(self, changed: Binary, original: Binary) -> None:
        """State that a "what if?" changed only a file's symbol table."""
        self._originals[changed] = original

    def startup(self, file: Binary) -> "StartupCode | None":
        """None on machines whose code we cannot read."""
        from .registrations import StartupCode

        file = self._originals.get(file, file)
        if file not in self._startup and self.can_read_code(file):
            self._startup[file] = StartupCode(file, self.answers)
        return self._startup.get(file)

    def binding_users(self, files: Iterable[Binary]) -> dict[tuple[Library, str], list[Binary]]:
        """The files that use each binding library, by their registry key where that is plain."""
        users: dict[tuple[Library, str], list[Binary]] = {}
        for file in files:
            for library_and_key in self.binding_libraries(file):
                users.setdefault(library_and_key, []).append(file)
        return users

    def versions_differ(self, one: Binary, other: Binary, library: Library | None) -> bool:
        if not library or not library.copy:
            return False
        copies = (self.copies(file).get(library.name) for file in (one, other))
        return len({copy.version for copy in copies if copy and copy.version}) > 1

    def allocators(self, file: Binary) -> set[str]:
        """The file's own `operator new` and `delete`, where the loader may replace them."""
        return common(system_allocators(), file.symbols.interposable)

    def bypasses_allocators(self, file: Binary) -> bool:
        from .allocators import has_a_second_way_in

        # An operator that the file itself never calls still shows where its heap is.
        operators = common(system_allocators(), file.symbols.exports)
        return has_a_second_way_in(self._originals.get(file, file), operators)

    def can_read_code(self, file: Binary) -> bool:
        from ..elf.code.calls import can_read_code

        return can_read_code(file.elf)

    def bound_types(self, file: Binary) -> "BoundTypes":
        from .bound_types import BoundTypes

        file = self._originals.get(file, file)
        if file not in self._types:
            self._types[file] = BoundTypes(file)
        return self._types[file]


@functools.cache
def system_allocators() -> frozenset[str]:
    sonames = (
        one.system.soname for one in libraries().values() if one.system and one.system.allocators
    )
    return frozenset(
        n for soname in sonames for n in system_library(soname).symbols.exports if is_allocator(n)
    )


def _libraries_in(file: Binary) -> frozenset[Library]:
    return recognised(file.symbols.exports)


def _identical(one: ElfFile, other: ElfFile) -> bool:
    """Whether two files are one link's output, stripped or patched at most."""
    if not one.contents or not other.contents:
        return False
    if (first := build_id(one)) and (second := build_id(other)):
        return first == second
    if len(one.symbols.imports) != len(other.symbols.imports):
        return False
    if set(one.symbols.exports) != set(other.symbols.exports):
        return False
    images = one.contents.image, other.contents.image
    for name in one.symbols.exports:
        a, b = one.symbols.definition(name), other.symbols.definition(name)
        code = images[0].peek(a.address, a.size), images[1].peek(b.address, b.size)
        if a.size != b.size or code[0] != code[1]:
            return False
    return True


def build_id(elf: ElfFile) -> bytes:
    assert elf.contents
    image = elf.contents.image
    for segment in image.segments:
        if segment.kind == "PT_NOTE":
            notes = image.peek(segment.address, min(segment.file_size, 1024))
            if identifier := notes.partition(_BUILD_ID[image.header.order == ">"])[2][:8]:
                return identifier
    return b""
