"""Read a wheel without unpacking it."""

import functools
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..elf.file import mapped_length, read_elf
from ..elf.header import HEADER_BYTES, MAGIC
from ..errors import InputError
from ..tracing import span
from .members import CorruptMemberError, chunks, verified
from .model import (
    LIBRARY_NAME,
    MOST_FILE_BYTES,
    MOST_SOURCE_BYTES,
    Binary,
    Input,
    Role,
    normalised,
    reading,
)

MOST_MEMBERS = 1_000_000
# Shorter tails are inflated anyway, which costs little and verifies the checksum.
_TAIL_WORTH_SKIPPING = 16 << 20
_ESCAPES = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:$|[/\\])")
_DATA_FOLDER = re.compile(r"[^/]+\.data/([^/]+)/")
_SCHEMES = {"platlib": "", "purelib": "", "scripts": "../../../bin/", "data": "../../../"}


def open_wheel(path: Path, role: Role) -> tuple[Input, list[zipfile.ZipInfo]]:
    """The wheel, still without its contents, and the members to pass to `read_member`."""
    try:
        with reading(str(path)), zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename[-1:] != "/"]
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"{path}: cut or corrupt wheel: {error}") from error
    if not members:
        raise InputError(f"{path}: the wheel is empty")
    if len(members) > MOST_MEMBERS:
        raise InputError(f"{path}: more than {MOST_MEMBERS:,} members")
    for member in members:
        name = member.filename
        if (".." in name or ":" in name or name[:1] in "/\\") and _ESCAPES.search(name):
            raise InputError(f"{path}: member {name} escapes the installation folder")
        if member.file_size > MOST_FILE_BYTES:
            limit = MOST_FILE_BYTES >> 30
            raise InputError(f"{path}: member {name} is larger than the limit of {limit} GiB")
    parts = path.stem.split("-")
    tags = itertools.product(*(part.split(".") for part in parts[-3:])) if len(parts) > 4 else ()
    wheel = Input(
        str(path),
        role,
        wheel=path,
        distribution=normalised(parts[0]),
        tags=frozenset((python, abi, platform) for python, abi, platform in tags),
    )
    return wheel, members


def installed_name(member: str) -> tuple[str, str]:
    """The name to show for a member, and where an installer puts it."""
    match = _DATA_FOLDER.match(member)
    if not match or match[1] not in _SCHEMES:
        return member, member
    location = _SCHEMES[match[1]] + member[match.end() :]
    return location.removeprefix("../../../"), location


def read_member(
    wheel: Input, file: BinaryIO, member: zipfile.ZipInfo, scratch: Path, whole: bool
) -> None:
    """Add the member to `wheel` if it is ELF or Python. ELF is inflated into `scratch`."""
    try:
        is_source = member.filename.endswith(".py") and member.file_size <= MOST_SOURCE_BYTES
        stream = chunks(file, member) if is_source else chunks(file, member, HEADER_BYTES)
        head = next(stream, b"")
        stream = itertools.chain([head], stream)
        if head.startswith(MAGIC):
            _add_binary(wheel, member, stream, scratch, whole)
        elif LIBRARY_NAME.search(member.filename):
            for _ in verified(stream, member):  # which tells a linker script from a damaged library
                pass
        elif is_source:
            text = b"".join(verified(stream, member))
            wheel.sources[installed_name(member.filename)[1]] = functools.partial(bytes, text)
    except CorruptMemberError as error:
        raise InputError(f"{wheel.label}: corrupt member {member.filename}: {error}") from error


def _add_binary(
    wheel: Input, member: zipfile.ZipInfo, stream: Iterator[bytes], scratch: Path, whole: bool
) -> None:
    name, location = installed_name(member.filename)
    path = scratch / f"{id(wheel):x}-{member.header_offset:x}"
    with reading(f"{wheel.label}: {name}"):
        with span("inflate", file=name), path.open("wb") as copy:
            head = b"".join(itertools.islice(stream, 2))
            needed = mapped_length(head) if member.file_size > _TAIL_WORTH_SKIPPING else None
            stream = itertools.chain([head], stream)
            if whole or needed is None or member.file_size - needed < _TAIL_WORTH_SKIPPING:
                stream, needed = verified(stream, member), member.file_size + 1
            written = 0
            while written < needed and (chunk := next(stream, b"")):
                written += copy.write(chunk)
        with span("read-symbols", file=name):
            elf = read_elf(path, member.file_size)
    if elf:
        wheel.binaries.append(Binary(name, location, elf, wheel, wheel.distribution))
