"""A system's own dynamic loader: its C library, its cache and its default folders."""

import functools
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from packaging_tool.elf.file import open_image
from packaging_tool.elf.header import MalformedElfError

from .root import Root

_USUAL_PROGRAMS = ("/bin/sh", "/usr/bin/env")
_LOADER_FOLDERS = ("/lib64", "/lib", "/usr/lib64", "/usr/lib")
_LOADER = re.compile(r"ld(64|-linux[\w-]*|-musl-[\w-]+)\.so\.\d")
_BUILT_IN_FOLDERS = re.compile(rb"(?:/[\w./-]*lib[\w./-]*/\0){2,}")
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_BYTES = 48


class Loader:
    """`program` is one that it starts, since a system may have several loaders."""

    def __init__(self, root: Root, program: Path | None = None) -> None:
        self._root = root
        programs = filter(None, (program, *map(root.file, _USUAL_PROGRAMS)))
        listed = (
            f"{folder}/{name}"
            for folder in _LOADER_FOLDERS
            for name in root.names_in(folder)
            if _LOADER.fullmatch(name)
        )
        named = (name for names in (map(_loader_of, programs), listed) for name in names)
        self.name = next((name for name in named if name and root.file(name)), "")
        self.file = root.file(self.name) if self.name else None
        self.is_musl = "ld-musl" in self.name

    @functools.cached_property
    def abi(self) -> tuple[str, int, str]:
        if not self.file:
            return "", 0, ""
        header = open_image(self.file, self.file.stat().st_size).header
        return header.machine, header.bits, header.order

    @functools.cached_property
    def version(self) -> tuple[int, ...] | None:
        if self.is_musl:
            found = re.search(rb"\0(1\.[12]\.\d+)(?:[-_]\w+)?\0", self._root.read(self.name))
        else:
            texts = map(self._root.read, self.places_of("libc.so.6"))
            banners = (re.search(rb"release version (2\.\d+)", text) for text in texts)
            found = next(filter(None, banners), None)
        return tuple(map(int, found[1].split(b"."))) if found else None

    @functools.cached_property
    def default_folders(self) -> tuple[str, ...]:
        if self.is_musl:
            machine = self.name.rpartition("ld-musl-")[2].partition(".")[0]
            listed = os.fsdecode(self._root.read(f"/etc/ld-musl-{machine}.path"))
            return tuple(filter(None, re.split(r"[:\n]", listed))) or _MUSL_FOLDERS
        text = self._root.read(self.name) if self.name else b""
        folders = max(_BUILT_IN_FOLDERS.findall(text), key=len, default=b"")
        return tuple(os.fsdecode(folders).split("/\0")[:-1]) or _LOADER_FOLDERS

    @functools.cached_property
    def cache(self) -> dict[str, list[str]]:
        """What `ldconfig` found when it last ran. The loader never reads its configuration."""
        data = b"" if self.is_musl else self._root.read("/etc/ld.so.cache")
        data = data[data.find(_CACHE_MAGIC) :] if _CACHE_MAGIC in data else b""  # after an old one
        order, paths = self.abi[2] or "<", dict[str, list[str]]()

        def text_at(offset: int) -> str:
            return os.fsdecode(data[offset : data.index(0, offset)])

        with suppress(struct.error, ValueError):  # the loader ignores a damaged cache too
            (number,) = struct.unpack_from(f"{order}I", data, len(_CACHE_MAGIC))
            row = struct.Struct(f"{order}iIIIQ")
            table = data[_CACHE_HEADER_BYTES : _CACHE_HEADER_BYTES + number * row.size]
            for _, name, path, _, for_newer_cpus in row.iter_unpack(table):
                if not for_newer_cpus:
                    paths.setdefault(text_at(name), []).append(text_at(path))
        return paths

    def places_of(self, name: str) -> list[str]:
        """Where it looks for a library once the search paths have failed."""
        cached = (path for path in self.cache.get(name, ()) if path.startswith("/"))
        return [*cached, *(f"{folder}/{name}" for folder in self.default_folders)]

    @functools.cached_property
    def library_names(self) -> set[str]:
        listed = (self._root.names_in(folder) for folder in self.default_folders)
        return set(self.cache).union(*listed)

    @functools.cached_property
    def real_folders(self) -> frozenset[Path]:
        """All that it looks in by itself."""
        cached = {os.path.dirname(path) for paths in self.cache.values() for path in paths}
        folders = cached.union(self.default_folders)
        return frozenset(self._root.real(self._root.at(folder)) for folder in folders)


def _loader_of(program: Path) -> str:
    try:
        image = open_image(program, program.stat().st_size)
        named = image.segment("PT_INTERP")
        text = image.extent(named.offset, named.file_size) if named else b""
    except (OSError, MalformedElfError):
        return ""
    return os.fsdecode(text.partition(b"\0")[0]) if text.startswith(b"/") else ""
