"""The symbols of object files, alone or in archives."""

import io
import struct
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

from .archives import is_archive, members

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
        if not is_archive(data):
            return [_read_object(str(path), data)]
        return [_read_object(label, content) for label, content in members(path, data)]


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
