"""Copy a wheel with some members replaced, and a true RECORD. The rest is not recompressed."""

import base64
import csv
import functools
import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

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
    with source.open("rb") as old, zipfile.ZipFile(target, "w") as new:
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
                    _add_file(new, member, replacement)
                else:
                    with naming_a_corrupt(member, str(source)):
                        _copy_member(old, new, member)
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


def _copy_member(old: BinaryIO, new: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    entry = _like(member)
    entry.CRC, entry.file_size = member.CRC, member.file_size
    _append(new, entry, stored_bytes(old, member))


def _add_file(new: zipfile.ZipFile, member: zipfile.ZipInfo, replacement: Replacement) -> None:
    folder, slash, _ = member.filename.rpartition("/")
    entry = _like(member, folder + slash + replacement.file_name)
    entry.compress_type, entry.CRC = zipfile.ZIP_DEFLATED, 0
    entry.file_size = replacement.path.stat().st_size

    def deflated() -> Iterator[bytes]:
        stream = isal_zlib.compressobj(isal_zlib.ISAL_BEST_COMPRESSION - 1, wbits=-15)
        for chunk in _blocks(replacement.path):
            entry.CRC = isal_zlib.crc32(chunk, entry.CRC)
            yield stream.compress(chunk)
        yield stream.flush()

    _append(new, entry, deflated())


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(functools.partial(file.read, _CHUNK), b"")


def _append(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, compressed: Iterable[bytes]) -> None:
    """`zipfile` cannot take bytes that are compressed already, but it can list them."""
    file: IO[bytes] | None = archive.fp
    assert file
    is_large = entry.file_size * 1.05 > zipfile.ZIP64_LIMIT
    entry.header_offset, entry.compress_size = file.seek(archive.start_dir), 0
    file.write(entry.FileHeader(is_large))
    entry.compress_size = sum(map(file.write, compressed))
    archive.start_dir = file.tell()
    file.seek(entry.header_offset)
    file.write(entry.FileHeader(is_large))
    archive.filelist.append(entry)
    archive.NameToInfo[entry.filename] = entry
    file.seek(archive.start_dir)
