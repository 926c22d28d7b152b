"""Objects of a system library that its code tells by their address, such as the empty string.

A static copy that hides its own cannot pass anything to the same function of another copy.
"""

from collections.abc import Iterator

from packaging_tool.base.file_names import library_stem
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, libraries
from packaging_tool.known.system import system_facts


def exposed_users(file: Binary) -> Iterator[tuple[Library, set[str]]]:
    """The file's functions that rely on a hidden sentinel, and that the loader may replace."""
    symbols = file.symbols
    for library in libraries().values():
        system = library.system
        if not system or not system.sentinels:
            continue
        if library_stem(system.soname) in map(library_stem, file.elf.needed):
            continue
        exposed: set[str] = set()
        for sentinel, users in system_facts(system.soname)["sentinel_users"].items():
            if not symbols.refers_to(sentinel) and symbols.imports.keys().isdisjoint(users):
                exposed |= common(set(users), symbols.interposable) - symbols.hidden
        if exposed:
            yield library, exposed
