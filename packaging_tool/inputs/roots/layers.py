"""Apply an image's layers to a scratch folder, keeping only the files that an audit reads."""

import os
import posixpath
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.elf.header import MAGIC
from packaging_tool.inputs.model import LIBRARY_NAME, is_text

from .root import KERNELS_FOLDERS, Root

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_CHUNK = 1 << 20
_SETTINGS = re.compile(r"/(os-release|ld\.so\.cache|ld-musl-.*\.path|pyvenv\.cfg|RECORD)$")
_PROGRAMS = re.compile(r"/(s?bin|libexec)/(?!(.*python|pypy|(da|ba)?sh$|busybox$|env$))")
_STANDARD_LIBRARY = re.compile(r"/lib(64)?/(python|pypy)\d\.\d+t?/")


@contextmanager
def decompressed(file: IO[bytes], label: str) -> Iterator[IO[bytes]]:
    """Any failure to read it, inside the block, becomes an error that names it."""
    magic, errors = file.read(len(_ZSTD)), list[type[Exception]]()
    file.seek(0)
    stream: Any = file
    if magic.startswith(_GZIP):
        stream = igzip.open(file)  # type: ignore[no-untyped-call]
    elif magic == _ZSTD:
        import zstandard

        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        errors.append(zstandard.ZstdError)
    damage: Any = (tarfile.TarError, EOFError, igzip.BadGzipFile, isal_zlib.error, RecursionError)
    try:
        yield stream
    except (*damage, *errors) as error:
        raise InputError(f"{label}: cut, corrupt or not a tar file: {error}") from error


class Forward:
    """Lets `tarfile` seek in a stream, which it only ever does forward."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position = stream, 0
        self.last = b""  # that was read

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= limits.SETTINGS_BYTES:
            raise tarfile.ReadError("a header is too long")
        self.last = self._stream.read(size)
        self._position += len(self.last)
        return self.last

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("its members overlap")
        while position > self._position and self.read(min(position - self._position, _CHUNK)):
            pass


class Unpacker:
    """Every path is resolved inside the root before it is written, so none leads out."""

    def __init__(self, root: Root, label: str) -> None:
        self._root, self._label = root, label
        self._members = self._bytes = 0
        self._folders: dict[str, Path] = {}  # by their names in the image
        self._written: set[Path] = set()  # by the layer at hand

    def apply(self, stream: IO[bytes], is_a_layer: bool) -> None:
        self._written.clear()
        forward: Any = Forward(stream)
        archive: Any = tarfile.TarFile(fileobj=forward)
        end = 0
        while member := _next(archive, end, forward):
            archive.members.clear()
            end = member.offset_data + member.size
            self._count(member)
            self._place(archive, member)
        # tarfile takes any damage for the end. umoci's layers really end without a marker.
        has_its_marker = len(forward.last) == tarfile.BLOCKSIZE and not any(forward.last)
        if not has_its_marker and (forward.last or not is_a_layer):
            raise tarfile.ReadError("it ends without its marker")
        forward.seek(limits.IMAGE_BYTES)  # a checksum comes last

    def _count(self, member: tarfile.TarInfo) -> None:
        self._members, self._bytes = self._members + 1, self._bytes + member.size
        if self._members > limits.IMAGE_MEMBERS:
            raise InputError(f"{self._label}: more than {limits.IMAGE_MEMBERS:,} members")
        if member.size > limits.FILE_BYTES or self._bytes > limits.IMAGE_BYTES:
            raise InputError(
                f"{self._label}: {member.name} is past the limit of {limits.FILE_BYTES >> 30} GiB "
                f"for a file, or of {limits.IMAGE_BYTES >> 30} GiB for all"
            )

    def _place(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        path = _absolute(member.name)
        parent, name = posixpath.split(path)
        if not name or path.split("/")[1] in KERNELS_FOLDERS or "/__pycache__" in path:
            return
        folder = self._folder(parent)
        target = folder / name
        if name == _OPAQUE:
            self._empty(folder)
            return
        if name.startswith(_WHITEOUT):
            if (hidden := name.removeprefix(_WHITEOUT)) not in ("", ".", ".."):
                self._remove(folder / hidden)
            return
        self._written.add(target)
        if member.isdir() and not os.path.islink(target) and os.path.isdir(target):
            return
        self._remove(target)
        if member.isdir():
            target.mkdir()
        elif member.issym() and member.linkname:
            target.symlink_to(member.linkname)
            self._folders.clear()
        elif member.islnk():
            if original := self._root.file(_absolute(member.linkname)):
                os.link(original, target)
        elif member.isreg() and (content := archive.extractfile(member)):
            _keep(path, content.raw, target)  # type: ignore[attr-defined]

    def _folder(self, name: str) -> Path:
        if name not in self._folders:
            real = self._root.real(self._root.at(name))
            if not os.path.isdir(real):
                real.mkdir(parents=True)
            self._folders[name] = real
        self._written.add(self._folders[name])
        return self._folders[name]

    def _remove(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        self._folders.clear()
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            shutil.rmtree(path)

    def _empty(self, folder: Path) -> None:
        """Of what the layers below have put there."""
        for path in list(folder.iterdir()):
            if path not in self._written:
                self._remove(path)
            elif not path.is_symlink() and path.is_dir():
                self._empty(path)


def _next(archive: tarfile.TarFile, end: int, forward: Forward) -> tarfile.TarInfo | None:
    """`end` is that of the last member's data, after which a layer may lack its padding."""
    try:
        return archive.next()
    except tarfile.ReadError:
        if forward.last or forward.tell() < end:
            raise
        return None


def _absolute(name: str) -> str:
    return "/" + posixpath.normpath(f"/{name}").lstrip("/")


def _keep(path: str, content: IO[bytes], target: Path) -> None:
    is_in_a_package = "-packages/" in path
    is_pythons_own = not is_in_a_package and _STANDARD_LIBRARY.search(path)
    head = content.read(len(MAGIC))
    is_native = head == MAGIC and (is_in_a_package or not _PROGRAMS.search(path))
    is_read = is_text(path) or _SETTINGS.search(path) or "/conda-meta/" in path
    if is_native or LIBRARY_NAME.search(path) or (is_read and not is_pythons_own):
        with target.open("wb") as copy:
            copy.write(head)
            shutil.copyfileobj(content, copy, _CHUNK)
    elif is_in_a_package:  # that a data file is there can tell that its folder imports
        target.touch()
