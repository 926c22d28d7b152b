"""Change the names and search paths of a file that has no room for them. LIEF makes the room."""

import itertools
import struct
from pathlib import Path

from packaging_tool.base.signals import deferred
from packaging_tool.elf.file import open_image
from packaging_tool.elf.image import PAGE, Image

from .edits import Edits, UnsafeRewriteError

_LARGEST_PAGE = 64 << 10  # of any kernel. Old linkers align x86-64 files to 2 MiB
_RELOCATION_SECTIONS, _PLAIN_SECTION, _IS_LOADED = (4, 9), 1, 2


def grow_dynamic_section(path: Path, edits: Edits) -> None:
    """Renames its SONAME, `DT_NEEDED` entries and version needs, and adds to its search path."""
    try:
        with deferred():  # an exception inside its initialiser would abort the process
            import lief
    except ImportError as error:
        raise UnsafeRewriteError("it must grow, which takes LIEF; install that") from error
    image = open_image(path, path.stat().st_size)
    _retire_link_relocations(image)
    lief.logging.disable()
    config = lief.ELF.ParserConfig()
    alignment = max(segment.alignment for segment in image.loaded)
    config.page_size = min(max(alignment, PAGE), _LARGEST_PAGE)
    binary = lief.ELF.parse(path, config)
    if binary is None:
        raise UnsafeRewriteError("LIEF cannot read it")
    for entry in binary.dynamic_entries:
        if isinstance(entry, lief.ELF.DynamicEntryLibrary | lief.ELF.DynamicSharedObject):
            entry.name = edits.names.get(str(entry.name), str(entry.name))
    for need in binary.symbols_version_requirement:
        need.name = edits.names.get(need.name, need.name)
    kinds = (lief.ELF.DynamicEntryRunPath, lief.ELF.DynamicEntryRpath)
    existing = [entry for entry in binary.dynamic_entries if isinstance(entry, kinds)]
    for entry, folder in itertools.product(existing, edits.search_paths):
        entry.append(folder)
    if edits.search_paths and not existing:  # a RUNPATH would end the paths that it inherits
        binary.add(lief.ELF.DynamicEntryRpath(":".join(edits.search_paths)))
    # `Binary.write` reports no error when the disk is full.
    path.write_bytes(binary.write_to_bytes())


def _retire_link_relocations(image: Image) -> None:
    """Makes plain data of what `--emit-relocs` has left, which LIEF would apply to the code."""
    header = image.header
    start_of_a_row = struct.Struct(f"{header.order}II{header.word}")
    with image.path.open("rb+") as file:
        for offset in header.section_table:
            file.seek(offset)
            name, kind, flags = start_of_a_row.unpack(file.read(start_of_a_row.size))
            if kind in _RELOCATION_SECTIONS and not flags & _IS_LOADED:
                file.seek(offset)
                file.write(start_of_a_row.pack(name, _PLAIN_SECTION, flags))
