"""The symbols of object files, alone or in archives."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.elf.header import MAGIC
from packaging_tool.inputs.model import reading

_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER = 60
# What pyelftools raises for a damaged file.
_DAMAGE = (ELFError, ConstructError, OverflowError, ValueError, LookupError, AssertionError)


@dataclass(eq=False)
class ObjectFile:
    """What one object gives to a link, and takes from it."""

    machine: str
    defined: frozenset[str]
    strong: frozenset[str]  # those of them that are not weak
    wanted: frozenset[str]
    has_initialisers: bool


def read_objects(path: Path) -> list[ObjectFile]:
    with reading(str(path)):
        if path.stat().st_size > limits.OBJECT_BYTES or not path.is_file():
            raise InputError(
                f"{path}: not a file within the limit of {limits.OBJECT_BYTES >> 30} GiB"
            )
        data = path.read_bytes()
        if data[:8] not in (_ARCHIVE, _THIN_ARCHIVE):
            return [_read_object(str(path), data)]
        return [_read_object(label, content) for label, content in _members(path, data)]


def archive_index(path: Path) -> list[str]:
    """The symbols that an archive defines, from its index alone."""
    with reading(str(path)), path.open("rb") as file:
        header = file.read(len(_ARCHIVE) + _MEMBER_HEADER)[len(_ARCHIVE) :]
        width = {b"/": 4, b"/SYM64/": 8}.get(header[:16].rstrip())
        if not width or not header[48:58].strip().isdigit():
            return []
        table = file.read(min(int(header[48:58]), limits.OBJECT_BYTES))
    names = table[width * (1 + int.from_bytes(table[:width])) :]
    return names.decode(errors="replace").strip("\0").split("\0")


def _read_object(label: str, data: bytes) -> ObjectFile:
    if not data.startswith(MAGIC):
        raise InputError(f"{label}: not an ELF object or an archive (LTO bitcode is not read)")
    try:
        elf = ELFFile(io.BytesIO(data))
        if elf["e_type"] != "ET_REL":
            raise InputError(f"{label}: is already linked; pass an object or an archive")
        sections = list(elf.iter_sections())
        tables = (section for section in sections if isinstance(section, SymbolTableSection))
        symbols = [symbol for table in tables for symbol in table.iter_symbols()]
    except (*_DAMAGE, TypeError, AttributeError, struct.error) as error:
        raise InputError(f"{label}: corrupt ELF file: {error}") from error
    defined, strong, wanted = set(), set(), set()
    for symbol in symbols:
        binding, is_defined = symbol["st_info"]["bind"], symbol["st_shndx"] != "SHN_UNDEF"
        if symbol.name == "__gnu_lto_slim":
            raise InputError(f"{label}: holds only LTO bytecode; compile it without -flto")
        if is_defined and binding != "STB_LOCAL":
            defined.add(symbol.name)
        if is_defined and binding == "STB_GLOBAL":
            strong.add(symbol.name)
        elif binding == "STB_GLOBAL":
            wanted.add(symbol.name)
    has_initialisers = any(section["sh_type"] == "SHT_INIT_ARRAY" for section in sections)
    sets = frozenset(defined), frozenset(strong), frozenset(wanted)
    return ObjectFile(str(elf["e_machine"]), *sets, has_initialisers)


def _members(path: Path, data: bytes) -> Iterator[tuple[str, bytes]]:
    position, long_names = len(_ARCHIVE), ""
    while position < len(data):
        header = data[position : position + _MEMBER_HEADER].decode("latin-1")
        name, size = header[:16].rstrip(), header[48:58].strip()
        position += _MEMBER_HEADER
        is_index = name in ("/", "//", "/SYM64/")
        is_inside = is_index or data.startswith(_ARCHIVE)
        if not size.isdecimal() or (is_inside and position + int(size) > len(data)):
            raise InputError(f"{path}: cut or corrupt archive")
        content = data[position : position + int(size)] if is_inside else b""
        position += len(content) + len(content) % 2
        if name == "//":
            long_names = content.decode(errors="replace")
        elif not is_index:
            # GNU ar leaves a stray slash behind the offset if the name has 15 characters.
            if offset := re.match(r"/(\d+)", name):
                name = long_names[int(offset[1]) :].partition("\n")[0]
            name = name.removesuffix("/")
            yield f"{path}({name})", content if is_inside else _thin_member(path, name)


def _thin_member(archive: Path, name: str) -> bytes:
    path = archive.parent / name
    if not path.is_file() or path.stat().st_size > limits.OBJECT_BYTES:
        raise InputError(f"{archive}: its member {name} is not an object file")
    return path.read_bytes()
