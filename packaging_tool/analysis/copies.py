"""Find each file's own copy of a library by the strings that no linker option removes."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging_tool.base.tracing import span
from packaging_tool.elf.file import Contents, ElfFile
from packaging_tool.elf.mangling import PRIVATE
from packaging_tool.elf.symbols import GLOBAL
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import (
    Component,
    CopySigns,
    Library,
    libraries,
    matches,
    matching,
)

_VERSION = rb"(\d+\.\d+\.\d+(?:git|-?rc\d)?)"
_NEAR = 32 << 10  # a linker that keeps strings in order puts the version this near the marker


@dataclass(eq=False)
class LibraryCopy:
    """One file's own copy of a library."""

    library: Library
    file: Binary
    version: str | None

    def __str__(self) -> str:
        return f"{self.library.title} {self.version or ''}".strip()

    @functools.cached_property
    def exported(self) -> list[str]:
        """The exported symbols that belong to the library."""
        symbols = self.file.symbols
        names = matching(self.library.symbols, symbols.exports)
        return [name for name in names if name not in symbols.hidden]

    def internals(self) -> Iterator[str]:
        """The exports that a neighbour can meet, without instantiated templates and the C API."""
        symbols = self.file.symbols
        # Most callers stop at the first, and names that were read need no search to give that.
        names = symbols.exports if symbols.exports.is_read else self.exported
        for name in filter(self.library.owns, names):
            if name in symbols.hidden or PRIVATE in name or matches(self.library.c_api, name):
                continue
            if symbols.definition(name).binding == GLOBAL:
                yield name

    def holds(self, component: Component) -> bool | None:
        """None if the component has no marker to tell by."""
        if component is self.library.components[0]:
            return True
        contents = self.file.elf.contents
        if not component.marker or not contents:
            return None
        return contents.find(component.marker.encode()) is not None


def find_copies(file: Binary) -> dict[str, LibraryCopy]:
    copies: dict[str, LibraryCopy] = {}
    contents = file.elf.contents
    if not contents:
        return copies
    known = {library: library.copy for library in libraries().values() if library.copy}
    with span("find-copies", file=file.name):
        # A part of another library is looked for only where that one is held or borrowed.
        likely = [signs for signs in known.values() if _may_stand_alone(file.elf, signs)]
        markers = contents.find_each({signs.marker.encode() for signs in likely})
        for library, signs in sorted(known.items(), key=lambda pair: bool(pair[1].part_of)):
            base, text = copies.get(signs.part_of), signs.marker.encode()
            marker = contents.find(text) if base and signs not in likely else markers.get(text)
            if marker is not None and _is_confirmed(contents, signs):
                version = base.version if base else _version(contents, signs, marker)
                copies[library.name] = LibraryCopy(library, file, version)
    return copies


def _may_stand_alone(elf: ElfFile, signs: CopySigns) -> bool:
    if not signs.part_of:
        return True
    names = " ".join(elf.symbols.imports)
    return any(hint in names for hint in libraries()[signs.part_of].namespaces)


def _is_confirmed(contents: Contents, signs: CopySigns) -> bool:
    """Other projects word their own errors like the marker."""
    found = (contents.find(text.encode()) is not None for text in signs.confirmed_by)
    return not signs.confirmed_by or any(found)


def _version(contents: Contents, signs: CopySigns, marker: int) -> str | None:
    for prefix in map(str.encode, signs.version_after):
        for _, chunk in contents.constants():
            if prefix in chunk and (match := re.search(re.escape(prefix) + _VERSION, chunk)):
                return match[1].decode()
    if not signs.bare_version:
        return None
    whole = re.compile(rb"\0(%b)\0" % signs.bare_version.encode())
    distances: dict[str, int] = {}
    for address, chunk in contents.constants():
        # A pattern that starts with NUL is slow on data that is mostly zeros.
        for dot in re.finditer(rb"\.[01]\.\d", chunk):
            if match := whole.search(chunk, max(dot.start() - 3, 0), dot.end() + 6):
                version, distance = match[1].decode(), abs(address + match.start() - marker)
                distances[version] = min(distance, distances.get(version, distance))
    near = [version for version, distance in distances.items() if distance < _NEAR]
    snapshots = [version for version in distances if version.endswith("git")]
    # Any other such string may be the version of something else.
    return next((found[0] for found in (snapshots, near) if len(found) == 1), None)
