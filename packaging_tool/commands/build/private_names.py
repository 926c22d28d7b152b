"""The names under which a project's files share their LLVM.

Under its real name, a reference would bind to any LLVM that another package has loaded globally.
A symbol version would not prevent that: glibc lets an unversioned definition stand in for it, and
musl ignores it. So the holder exports an alias, and its borrowers' objects refer to that.
"""

import io
from collections.abc import Mapping

from packaging_tool.elf.mangling import PRIVATE

from .targets import Project


def private_name(project: Project, symbol: str) -> str:
    return f"{symbol}{PRIVATE}{project.identifier}"


def referring_to(aliases: Mapping[str, str], data: bytes) -> bytes:
    """The object, with each of these symbols turned into a reference to its alias."""
    # Every build imports this module, and few need pyelftools, which is slow to import.
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    elf, changed = ELFFile(io.BytesIO(data)), bytearray(data)
    (table,) = (part for part in elf.iter_sections() if isinstance(part, SymbolTableSection))
    strings, size = table.stringtable, table["sh_entsize"]
    text = bytearray(strings.data())
    for index in range(table["sh_info"], table.num_symbols()):  # those that are not local
        place = table["sh_offset"] + index * size
        start = int.from_bytes(data[place : place + 4], "little" if elf.little_endian else "big")
        alias = aliases.get(text[start : text.index(0, start)].decode(errors="replace"))
        if not alias:
            continue
        entry = table.get_symbol(index).entry
        entry.update({"st_name": len(text), "st_shndx": "SHN_UNDEF", "st_value": 0, "st_size": 0})
        entry["st_info"]["bind"] = "STB_GLOBAL"
        entry["st_other"]["visibility"] = "STV_DEFAULT"
        changed[place : place + size] = elf.structs.Elf_Sym.build(entry)
        text += alias.encode() + b"\0"
    # The longer table of names goes to the file's end.
    strings.header.update({"sh_offset": len(data), "sh_size": len(text)})
    place = elf["e_shoff"] + table["sh_link"] * elf["e_shentsize"]
    changed[place : place + elf["e_shentsize"]] = elf.structs.Elf_Shdr.build(strings.header)
    return bytes(changed + text)
