"""Which files use a binding library, told from their symbols and strings alone."""

import functools
from collections.abc import Iterator

from ..inputs.model import Binary
from .catalogue import Library, TypeRegistry, libraries, matches


@functools.cache
def _binding_libraries() -> list[tuple[Library, TypeRegistry]]:
    return [(library, library.types) for library in libraries().values() if library.types]


def binding_libraries(file: Binary) -> Iterator[tuple[Library, str]]:
    """Each with its registry key; or with none, where that takes reading the code."""
    contents, imports = file.elf.contents, file.symbols.imports
    for library, types in _binding_libraries():
        if not contents:
            continue
        if types.hint in imports:
            address = contents.find((types.key or types.key_format).encode())
            if address is not None:
                key = contents.image.peek(address, 256).partition(b"\0")[0] if types.key else b""
                yield library, key.decode(errors="replace")
        elif types.imported and file.entry_points and takes_from_a_library(file, types):
            yield library, ""


def takes_from_a_library(file: Binary, types: TypeRegistry) -> list[str]:
    """The functions of a shared copy through which the file starts its module."""
    return [name for name in file.symbols.imports if matches(types.imported_init, name)]
