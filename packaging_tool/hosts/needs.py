"""What a registration's objects need from the file that hosts them."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ..elf.header import MAGIC
from ..errors import InputError
from ..inputs.model import reading
from ..libraries.catalogue import Library, library_of
from ..loader.system import C_LIBRARY, system_library

MOST_BYTES = 2 << 30
_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER = 60
# Supplied by Python, the compiler's runtime or the linker to every file.
_ALWAYS_THERE = ("Py", "_Py", "__", "_GLOBAL_OFFSET_TABLE_", "atexit", "pthread_atfork", ".TOC.")


@dataclass(frozen=True)
class Needs:
    machine: str
    bundled: dict[Library, list[str]]  # of LLVM or MLIR, which a host can be linked with
    others: list[str]  # the registry's symbols, which an input must define
    initialised: frozenset[str]  # defined by the objects that have static initialisers


def read_needs(paths: Sequence[Path]) -> Needs:
    defined: set[str] = set()
    wanted: set[str] = set()
    initialised: set[str] = set()
    machine = ""
    for label, data in (member for path in paths for member in _objects(path)):
        try:
            elf = ELFFile(io.BytesIO(data))
            if elf["e_type"] != "ET_REL":
                raise InputError(f"{label}: is already linked; pass an object or an archive")
            machine, sections = str(elf["e_machine"]), list(elf.iter_sections())
            tables = (one for one in sections if isinstance(one, SymbolTableSection))
            symbols = [symbol for table in tables for symbol in table.iter_symbols()]
        except ELFError as error:
            raise InputError(f"{label}: corrupt ELF file: {error}") from error
        has_initialisers = any(one["sh_type"] == "SHT_INIT_ARRAY" for one in sections)
        for symbol in symbols:
            is_strong = symbol["st_info"]["bind"] == "STB_GLOBAL"
            if symbol.name == "__gnu_lto_slim":
                raise InputError(f"{label}: holds only LTO bytecode; compile it without -flto")
            if symbol["st_shndx"] == "SHN_UNDEF":
                wanted.update([symbol.name] * is_strong)
            elif symbol["st_info"]["bind"] != "STB_LOCAL":
                defined.add(symbol.name)
                initialised.update([symbol.name] * (is_strong and has_initialisers))
    if not machine:
        raise InputError(f"{paths[0]}: the archive holds no objects")
    bundled: dict[Library, list[str]] = {}
    others = []
    for name in sorted(wanted - defined - system_library(C_LIBRARY).symbols.exports.keys()):
        library = library_of(name)
        if library and library.copy:
            bundled.setdefault(library, []).append(name)
        elif not name.startswith(_ALWAYS_THERE) and not _is_from_the_system(name, library):
            others.append(name)
    return Needs(machine, bundled, others, frozenset(initialised))


def _is_from_the_system(name: str, library: Library | None) -> bool:
    return bool(library and library.system) or (
        name in system_library("libstdc++.so.6").symbols.exports
    )


def _objects(path: Path) -> Iterator[tuple[str, bytes]]:
    with reading(str(path)):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: larger than the limit of {MOST_BYTES >> 30} GiB")
        data = path.read_bytes()
        members = list(_members(path, data)) if data[:8] in (_ARCHIVE, _THIN_ARCHIVE) else None
    for label, content in [(str(path), data)] if members is None else members:
        if not content.startswith(MAGIC):
            raise InputError(f"{label}: not an ELF object or an archive (LTO bitcode is not read)")
        yield label, content


def _members(path: Path, data: bytes) -> Iterator[tuple[str, bytes]]:
    position, long_names = len(_ARCHIVE), ""
    while position < len(data):
        header = data[position : position + _MEMBER_HEADER].decode("latin-1")
        name, size = header[:16].rstrip(), header[48:58].strip()
        position += _MEMBER_HEADER
        is_index = name in ("/", "//", "/SYM64/")
        is_inside = is_index or data.startswith(_ARCHIVE)
        if not size.isdecimal() or position + int(size) * is_inside > len(data):
            raise InputError(f"{path}: cut or corrupt archive")
        content = data[position : position + int(size)] if is_inside else b""
        position += len(content) + len(content) % 2
        if name == "//":
            long_names = content.decode(errors="replace")
        elif not is_index:
            if name[1:].isdecimal():
                name = long_names[int(name[1:]) :].partition("\n")[0]
            name = name.removesuffix("/")
            yield f"{path}({name})", content if is_inside else (path.parent / name).read_bytes()
