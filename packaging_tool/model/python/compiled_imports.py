"""The modules that a compiled module imports as it starts, as Cython's `cimport` does."""

import re
from collections.abc import Iterator, Set
from contextlib import suppress

from isal import isal_zlib

from packaging_tool.inputs.model import Binary
from packaging_tool.known.system import COMPILED_IMPORTS

from .source.modules import parent_of, top_of

_IMPORTING = "PyImport_ImportModule"

_UNPACKING = "PyMemoryView_FromMemory"
_ZLIB_HEADER = b"\x78\xda"
_LONGEST_TABLE = 64 << 20


def is_compiled_python(file: Binary) -> bool:
    return any(file.elf.has_text(compiler["marker"]) for compiler in COMPILED_IMPORTS)


def spelled_modules(file: Binary) -> dict[str, int]:
    """The keys that its strings may name, with their addresses. Most name classes or functions."""
    if _IMPORTING not in file.symbols.imports or not file.entry_points:
        return {}
    found = {}
    for start, chunk in file.elf.mapped.constants():
        for compiler in COMPILED_IMPORTS:
            if compiler["marker"].encode() in chunk:
                name = compiler["name"].replace("{package}", re.escape(top_of(file.location)))
                for match in re.finditer(name.encode() + b"\0", chunk):
                    found[match[0][:-1].decode().replace(".", "/")] = start + match.start()
    return found


def imported_among(file: Binary, addresses: Set[int]) -> set[int]:
    """The strings that its code passes to the function that imports."""
    from packaging_tool.elf.code.calls import CallGraph, can_read_code
    from packaging_tool.elf.code.tracer import Call, Tracer

    if not addresses or not can_read_code(file.elf):
        return set()
    graph, imported = CallGraph(file.elf), set()

    def note(call: Call) -> bool:
        if call.callee == _IMPORTING:
            imported.add(call.arguments[0])
        return False

    for function in graph.callers(_IMPORTING, _IMPORTING):
        if any(graph.machine.uses_of_data(graph.code(function), function, addresses)):
            Tracer(graph).run(function, note)
    return {address for address in addresses if address in imported}


def packed_siblings(file: Binary) -> set[str]:
    """The private modules of its package that it names in its packed table of strings.

    Cython packs the strings of Python's own `import` statements with nothing between them, so
    each name may run on into the next string.
    """
    package = re.escape(parent_of(file.location).replace("/", ".")).encode()
    if not package or _UNPACKING not in file.symbols.imports:
        return set()
    sibling = re.compile(rb"%b\.(_[^\W_](?:(?!%b\.)\w)*)" % (package, package))
    tables = (table for _, chunk in file.elf.mapped.constants() for table in _packed_tables(chunk))
    return {name.decode() for table in tables for name in sibling.findall(table)}


def _packed_tables(chunk: bytes) -> Iterator[bytes]:
    for start in re.finditer(_ZLIB_HEADER, chunk):
        with suppress(isal_zlib.error):  # type: ignore[arg-type]  # the stub mistypes it
            packed = memoryview(chunk)[start.start() :]
            yield isal_zlib.decompressobj().decompress(packed, _LONGEST_TABLE)
