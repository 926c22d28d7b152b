"""Copy a wheel with some members replaced, and a true RECORD. The rest is not recompressed."""

import base64
import csv
import functools
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal import isal_zlib

from packaging_tool.base.errors import InputError
from packaging_tool.inputs.members import chunks, naming_a_corrupt, stored_bytes, verified
from packaging_tool.inputs.model import Progress
from packaging_tool.inputs.wheel import installed_name

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_CHUNK = 1 << 20


class Replacement(NamedTuple):
    """A member's new content, and its file name afterwards."""

    path: Path
    file_name: str


def copy_wheel(
    source: Path, target: Path, replacements: Mapping[str, Replacement], progress: Progress
) -> None:
    """`replacements` are by installed location."""
    with source.open("rb") as old, target.open("wb") as file, zipfile.ZipFile(file, "w") as new:
        with zipfile.ZipFile(old) as archive:
            members = list(
                {
                    installed_name(member.filename)[1]: member for member in archive.infolist()
                }.items()
            )
        record = next((member for _, member in members if _RECORD.fullmatch(member.filename)), None)
        if record is None:
            raise InputError(f"{source}: the wheel has no .dist-info/RECORD")
        signatures = (f"{record.filename}.jws", f"{record.filename}.p7s")  # no longer true
        kept = {at: member for at, member in members if member is not record}
        kept = {at: member for at, member in kept.items() if member.filename not in signatures}
        with _hashing(source, kept, replacements) as hashes:
            for done, (location, member) in enumerate(kept.items()):
                progress(f"writing {target.name}", done, len(kept))
                if member.is_dir():
                    new.writestr(_like(member), b"")
                elif replacement := replacements.get(location):
                    _append(new, file, *_deflated(member, replacement))
                else:
                    with naming_a_corrupt(member, str(source)):
                        _append(new, file, member, stored_bytes(old, member))
            files = (entry for entry in new.infolist() if not entry.is_dir())
            pairs = zip(files, hashes, strict=True)
            rows = [(entry.filename, digest, str(entry.file_size)) for entry, digest in pairs]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, (record.filename, "", "")])
        new.writestr(_like(record), text.getvalue())


def _like(member: zipfile.ZipInfo, name: str = "") -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name or member.filename, member.date_time)
    entry.external_attr, entry.create_system = member.external_attr, member.create_system
    entry.compress_type = member.compress_type
    return entry


@contextmanager
def _hashing(
    source: Path, members: Mapping[str, zipfile.ZipInfo], replacements: Mapping[str, Replacement]
) -> Iterator[Iterator[str]]:
    """Each file's hash as RECORD has it, found on a second core while the wheel is written."""

    def hash_of(location: str) -> str:
        member, digest = members[location], hashlib.sha256()
        if location in replacements:
            content = _blocks(replacements[location].path)
        else:
            content = verified(chunks(old, member), member)
        with naming_a_corrupt(member, str(source)):
            for chunk in content:
                digest.update(chunk)
        return "sha256=" + base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()

    with source.open("rb") as old, ThreadPoolExecutor(1) as pool:
        try:
            yield pool.map(hash_of, [at for at, member in members.items() if not member.is_dir()])
        finally:
            pool.shutdown(cancel_futures=True)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(functools.partial(file.read, _CHUNK), b"")


def _deflated(
    member: zipfile.ZipInfo, replacement: Replacement
) -> tuple[zipfile.ZipInfo, Iterator[bytes]]:
    """The new member, whose checksum is known once its bytes have been taken."""
    folder, slash, _ = member.filename.rpartition("/")
    entry = _like(member, folder + slash + replacement.file_name)
    entry.compress_type, entry.CRC = zipfile.ZIP_DEFLATED, 0
    entry.file_size = replacement.path.stat().st_size

    def compressed() -> Iterator[bytes]:
        stream = isal_zlib.compressobj(isal_zlib.ISAL_BEST_COMPRESSION - 1, wbits=-15)
        for chunk in _blocks(replacement.path):
            entry.CRC = isal_zlib.crc32(chunk, entry.CRC)
            yield stream.compress(chunk)
        yield stream.flush()

    return entry, compressed()


def _append(
    archive: zipfile.ZipFile, file: BinaryIO, member: zipfile.ZipInfo, compressed: Iterable[bytes]
) -> None:
    """`zipfile` cannot take compressed bytes. So it stores them, and their entry is corrected."""
    entry, is_large = _like(member), member.file_size * 1.05 > zipfile.ZIP64_LIMIT
    entry.compress_type = zipfile.ZIP_STORED
    with archive.open(entry, "w", force_zip64=is_large) as content:
        content.writelines(compressed)
    entry.compress_type = member.compress_type
    entry.CRC, entry.file_size = member.CRC, member.file_size
    entry.extract_version = max(entry.extract_version, member.extract_version)
    file.seek(entry.header_offset)
    file.write(entry.FileHeader(is_large))
    file.seek(0, os.SEEK_END)
