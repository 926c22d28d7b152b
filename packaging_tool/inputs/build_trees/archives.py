"""The index and the members of a static library."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.inputs.model import reading

_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER = 60


def is_archive(data: bytes) -> bool:
    return data.startswith((_ARCHIVE, _THIN_ARCHIVE))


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


def members(path: Path, data: bytes) -> Iterator[tuple[str, bytes]]:
    """The label and the bytes of each object."""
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
