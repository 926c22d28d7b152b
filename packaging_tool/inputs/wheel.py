"""Read a wheel without unpacking it."""

import functools
import io
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from packaging.utils import canonicalize_name

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.base.tracing import span
from packaging_tool.elf.file import (
    ElfFile,
    in_place_of_a_library,
    mapped_length,
)
from packaging_tool.elf.header import HEADER_BYTES, MAGIC, MalformedElfError

from .folder import read_among_others
from .members import chunks, naming_a_corrupt, verified
from .model import LIBRARY_NAME, Binary, Input, Role, Source, Unread, is_text, reading
from .tags import is_for_another_loader, tags_of

_SMALLEST_ENTRY = 46  # bytes, in a zip's directory

_COUNTED_AT_ONCE = 1 << 24
# Shorter tails are inflated anyway, which costs little and verifies the checksum.
_TAIL_WORTH_SKIPPING = 2 << 20
_WORTH_A_WRITER = 64 << 20  # bytes of a member
_ESCAPES = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:$|[/\\])")
_DATA_FOLDER = re.compile(r"[^/]+\.data/([^/]+)/")
_HEADER_SUFFIXES = (".h", ".hpp", ".cuh", ".inc")
_SCHEMES = {"platlib": "", "purelib": "", "scripts": "../../../bin/", "data": "../../../"}


def list_members(path: Path, label: str) -> list[zipfile.ZipInfo]:
    try:
        with reading(label), _CountingReader(path, label) as file, zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename[-1:] != "/"]
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError) as error:
        raise InputError(f"{label}: cut or corrupt wheel: {error}") from error
    if not members:
        raise InputError(f"{label}: the wheel is empty")
    for member in members:
        name = member.filename
        if (".." in name or ":" in name or name[:1] in "/\\") and _ESCAPES.search(name):
            raise InputError(f"{label}: member {name} escapes the installation folder")
        if member.file_size > limits.FILE_BYTES:
            limit = limits.FILE_BYTES >> 30
            raise InputError(f"{label}: member {name} is larger than the limit of {limit} GiB")
    return members


class _CountingReader(io.BufferedReader):
    """Refuses a zip's directory before `zipfile` makes an object of each of too many entries."""

    def __init__(self, path: Path, label: str) -> None:
        super().__init__(io.FileIO(path))
        self._label = label

    def read(self, size: int | None = -1) -> bytes:
        if size and size > limits.WHEEL_MEMBERS * _SMALLEST_ENTRY:
            start, entries = self.tell(), 0
            for _ in range(0, size, _COUNTED_AT_ONCE):
                entries += super().read(_COUNTED_AT_ONCE).count(b"PK\x01\x02")
                if entries > limits.WHEEL_MEMBERS:
                    raise InputError(f"{self._label}: more than {limits.WHEEL_MEMBERS:,} members")
            self.seek(start)
        return super().read(size)


def open_wheel(path: Path, label: str, role: Role) -> tuple[Input, list[zipfile.ZipInfo]]:
    """The wheel, still without its contents, and the members to pass to `read_member`."""
    name, _, rest = path.stem.partition("-")
    wheel = Input(
        label,
        role,
        wheel=path,
        distribution=canonicalize_name(name),
        version=rest.partition("-")[0],
        tags=tags_of(path.stem),
    )
    listed = list_members(path, label)
    if is_for_another_loader(wheel):
        problem = "is not for Linux, so it holds no ELF files that glibc or musl would load"
        wheel.unread.append(Unread(label, problem))
        return wheel, []
    others = [member for member in listed if not _is_a_header(member.filename)]
    if len(listed) - len(others) > limits.WHEEL_HEADERS:
        problem = f"has over {limits.WHEEL_HEADERS:,} C and C++ headers, which are not opened"
        fix = "none needed; to have them opened, unpack the wheel and pass the folder"
        wheel.unread.append(Unread(label, problem, fix))
        listed = others
    # Of two members that are installed to one place, the later is what stays.
    return wheel, list({installed_name(member.filename)[1]: member for member in listed}.values())


def _is_a_header(name: str) -> bool:
    return name.endswith(_HEADER_SUFFIXES) and "/include/" in name


def installed_name(member: str) -> tuple[str, str]:
    """The name to show for a member, and where an installer puts it."""
    if "//" in member or "./" in member:
        member = posixpath.normpath(member)
    match = _DATA_FOLDER.match(member)
    if not match or match[1] not in _SCHEMES:
        return member, member
    location = _SCHEMES[match[1]] + member[match.end() :]
    return location.removeprefix("../../../"), location


def read_member(
    wheel: Input, member: zipfile.ZipInfo, file: BinaryIO, scratch: Path, whole: bool, holds: bool
) -> Path | None:
    """Inflate an ELF member into `scratch`, for `add_binary`. Python is added to `wheel` here.

    Its source is kept in memory only if it `holds`.
    """
    shown, location = installed_name(member.filename)
    with naming_a_corrupt(member, wheel.label):
        if is_text(location):
            held = b"".join(verified(chunks(file, member), member)) if holds else None
            again = functools.partial(_read_again, Path(file.name), wheel.label, member)
            wheel.add_text(location, Source(member.file_size, again, held))
            return None
        stream = chunks(file, member, HEADER_BYTES)
        head = next(stream, b"")
        stream = itertools.chain([head], stream)
        if head.startswith(MAGIC):
            path = scratch / f"{id(wheel):x}-{member.header_offset:x}"
            with reading(f"{wheel.label}: {shown}"), span("inflate", file=shown):
                _write_what_is_needed(member, stream, path, whole)
            return path
        if LIBRARY_NAME.search(member.filename):
            for _ in verified(stream, member):  # which tells a linker script from a damaged library
                pass
            add_elf(wheel, member.filename, in_place_of_a_library(head))
        else:
            wheel.others.append(location)
    return None


def extract(wheel: Path, member: zipfile.ZipInfo, target: Path) -> None:
    with (
        naming_a_corrupt(member, str(wheel)),
        wheel.open("rb") as file,
        target.open("wb") as copy,
    ):
        copy.writelines(verified(chunks(file, member), member))


def _read_again(wheel: Path, label: str, member: zipfile.ZipInfo) -> bytes:
    with reading(label), naming_a_corrupt(member, label), wheel.open("rb") as file:
        return b"".join(verified(chunks(file, member), member))


def _write_what_is_needed(
    member: zipfile.ZipInfo, stream: Iterator[bytes], path: Path, whole: bool
) -> None:
    head = b"".join(itertools.islice(stream, 2))
    try:
        needed = mapped_length(head) if member.file_size > _TAIL_WORTH_SKIPPING else None
    except MalformedElfError:
        needed = len(head)  # which is enough to report it
    stream = itertools.chain([head], stream)
    if whole or needed is None or member.file_size - needed < _TAIL_WORTH_SKIPPING:
        stream, needed = verified(stream, member), member.file_size + 1
    with path.open("wb") as copy:
        if member.file_size < _WORTH_A_WRITER:
            copy.writelines(_up_to(needed, stream))
        else:
            _write_meanwhile(copy, _up_to(needed, stream))


def _up_to(size: int, stream: Iterator[bytes]) -> Iterator[bytes]:
    while size > 0 and (chunk := next(stream, b"")):
        size -= len(chunk)
        yield chunk


def _write_meanwhile(copy: BinaryIO, stream: Iterator[bytes]) -> None:
    """Writes each chunk while the next one is inflated. Writing is a fifth of the work."""
    with ThreadPoolExecutor(1, "writer") as writer:
        writing = writer.submit(copy.write, next(stream, b""))
        for chunk in stream:
            writing.result()
            writing = writer.submit(copy.write, chunk)
        writing.result()


def add_binary(wheel: Input, member: zipfile.ZipInfo, path: Path) -> None:
    label = f"{wheel.label}: {installed_name(member.filename)[0]}"
    add_elf(wheel, member.filename, read_among_others(path, label, member.file_size))


def add_elf(wheel: Input, member: str, elf: ElfFile | None) -> None:
    if not elf:
        return
    name, location = installed_name(member)
    release = f"{wheel.distribution} {wheel.version}".strip()
    wheel.add_elf(Binary(name, location, elf, wheel, wheel.distribution, None, release))
