"""Inflate zip members straight from their offsets: `zipfile.open` costs more than most hold."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from isal import igzip_lib, isal_zlib

from packaging_tool.base.errors import InputError

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_FIRST_READ = 400  # holds any deflate block's code tables, and so yields the first bytes
_READ = 1 << 20
_CHUNK = 1 << 21
_ENCRYPTED = 1


class CorruptMemberError(Exception):
    """Raised without the wheel's name; whoever knows the name adds it."""


@contextmanager
def naming_a_corrupt(member: ZipInfo, wheel: str) -> Iterator[None]:
    try:
        yield
    except CorruptMemberError as error:
        raise InputError(f"{wheel}: corrupt member {member.filename}: {error}") from error


def chunks(file: BinaryIO, member: ZipInfo, first: int = _CHUNK) -> Iterator[bytes]:
    """The member's bytes, with at most `first` in the first chunk. Verifies only the size."""
    size = 0
    for chunk in _decoded(file, member, first):
        size += len(chunk)
        if size > member.file_size:
            raise CorruptMemberError("it inflates to more than its stated size")
        yield chunk
    if size < member.file_size:
        raise CorruptMemberError("it is cut short")


def verified(stream: Iterable[bytes], member: ZipInfo) -> Iterator[bytes]:
    """All of the member's chunks, whose checksum is verified at the end."""
    checksum = 0
    for chunk in stream:
        checksum = isal_zlib.crc32(chunk, checksum)
        yield chunk
    if checksum != member.CRC:
        raise CorruptMemberError("its checksum is wrong")


def stored_bytes(file: BinaryIO, member: ZipInfo) -> Iterator[bytes]:
    """The member as it stands in the zip file, still compressed."""
    _seek_content(file, member)
    for left in range(member.compress_size, 0, -_READ):
        yield file.read(min(left, _READ))


def _seek_content(file: BinaryIO, member: ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise CorruptMemberError("it is encrypted")
    if member.header_offset >> 62:
        raise CorruptMemberError("it is not where the zip directory says")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise CorruptMemberError(f"compression method {member.compress_type} is not supported")
    file.seek(member.header_offset)
    header = file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size, b"\0")
    signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    if signature != b"PK\x03\x04":
        raise CorruptMemberError("it is not where the zip directory says")
    file.seek(name_length + extra_length, 1)


def _decoded(file: BinaryIO, member: ZipInfo, limit: int) -> Iterator[bytes]:
    _seek_content(file, member)
    stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
    left, step = member.compress_size, _FIRST_READ if limit < _FIRST_READ else _READ
    while not stream.eof:
        data = b""
        if stream.needs_input:
            data = file.read(min(left, step))
            left -= len(data)
            step = _READ
        if member.compress_type == ZIP_STORED:
            chunk = data
        else:
            try:
                chunk = stream.decompress(data, min(limit, member.file_size + 1))
            except isal_zlib.error as error:  # type: ignore[misc]  # the stub mistypes it
                raise CorruptMemberError("its compressed data is damaged") from error
        if chunk:
            limit = _CHUNK
            yield chunk
        elif not data:
            return
