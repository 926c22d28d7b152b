"""Which files use a binding library, told from their symbols and strings alone."""

import functools
import re
from collections.abc import Collection, Iterator

from packaging_tool.elf.pointers import Pointers
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import TypeRegistry, libraries, matches, matching

# The vtable that each `std::type_info` of a class or an enum starts with.
_KIND_OF_TYPE = re.compile(r"_ZTVN10__cxxabiv1\d+__(\w*class|enum)_type_info")
# Pointers, functions, local classes, and the standard library's internals and plain classes.
_NEVER_BOUND = re.compile(
    r"\*?(?:[^*NS\d]|N?St\d+_(?!_cxx11|_1)|St\d+[a-z_]+$|N?St(?:7__cxx11)?\d+(?:basic_|ios|locale|thread)|S[a-su-z])"
)
_START = 6  # characters of a name that are searched for
_FEW_STARTS = 12  # with more, listing all of the file's types is quicker than searching
LARGE = 16 << 20  # bytes; such a file is searched for types, and not asked for all of them


@functools.cache
def _type_registries() -> list[TypeRegistry]:
    return [library.types for library in libraries().values() if library.types]


def binding_libraries(file: Binary) -> Iterator[tuple[TypeRegistry, str]]:
    """The tables of types that the file uses, each with its key. That is '' if only code tells."""
    contents, imports = file.elf.contents, file.symbols.imports
    for types in _type_registries():
        if not contents:
            continue
        if types.hint in imports:
            address = contents.find((types.key or types.key_format).encode())
            if address is not None:
                key = contents.image.peek(address, 256).partition(b"\0")[0] if types.key else b""
                yield types, key.decode(errors="replace")
        elif types.imported and file.entry_points and takes_from_a_library(file, types):
            yield types, ""
        elif backend := backend_of(file, types):
            yield types, backend


def backend_of(file: Binary, types: TypeRegistry) -> str:
    """The package that holds the binding library's code for this module, if one does."""
    contents = file.elf.contents
    if not contents or not types.backend or not file.entry_points:
        return ""
    has_a_table = (
        "PyCapsule_New" in file.symbols.imports and "PyType_Ready" not in file.symbols.imports
    )
    address = contents.find(types.backend.encode()) if has_a_table else None
    if address is None:
        return ""
    return (
        contents.image.peek(address + len(types.backend), 256)
        .partition(b"'")[0]
        .decode(errors="replace")
    )


def takes_from_a_library(file: Binary, types: TypeRegistry) -> list[str]:
    """The functions of a shared copy through which the file starts its module."""
    return matching(types.imported_init, file.symbols.imports)


def type_names(file: Binary, types: TypeRegistry) -> set[str] | None:
    """The types that the file has `std::type_info` for, and might bind. None if it does not show.

    Far too many, but found without reading any code.
    """
    imports, pointers = file.symbols.imports, Pointers(file.elf)
    kinds = [index for name, index in imports.items() if _KIND_OF_TYPE.match(name)]
    if not kinds:
        return None
    places = (at for index in kinds for at in file.elf.mapped.relocations.places_of(index))
    names = {pointers.string(pointers.at(place + 8).address & ~(1 << 63)) or "" for place in places}
    names.update(name[4:] for name in imports if name.startswith("_ZTI"))
    return {name.lstrip("*") for name in names if is_bindable(name, types)}


def is_bindable(name: str, types: TypeRegistry) -> bool:
    return bool(name) and not matches(types.exempt, name) and not _NEVER_BOUND.match(name)


def mentioned_types(file: Binary, names: Collection[str]) -> set[str] | None:
    """Those of `names` that a large file may have. None if they are too varied to search for."""
    starts = {name[:_START].encode() for name in names}
    if len(starts) > _FEW_STARTS:
        return None
    found = {name for name in names if f"_ZTI{name}" in file.symbols.imports}
    if not starts:
        return found
    for _, chunk in file.elf.mapped.constants():
        for start in filter(chunk.__contains__, starts):
            texts = re.findall(re.escape(start) + rb"[\w$.]*", chunk)
            found.update(text.decode() for text in texts)
    return found.intersection(names)
