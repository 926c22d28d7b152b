"""Copy a wheel with some members replaced, and a true RECORD."""

import base64
import csv
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from ..errors import InputError
from ..inputs.model import Progress
from ..inputs.wheel import installed_name

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_CHUNK = 1 << 20


def copy_wheel(
    source: Path, target: Path, replacements: Mapping[str, Path], progress: Progress
) -> None:
    """`replacements` are by installed location."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = old.infolist()
        record = next((one for one in members if _RECORD.fullmatch(one.filename)), None)
        if record is None:
            raise InputError(f"{source}: the wheel has no .dist-info/RECORD")
        total, done = sum(member.file_size for member in members), 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            progress(f"writing {target.name}", done, total)

        rows = []
        signatures = (f"{record.filename}.jws", f"{record.filename}.p7s")  # no longer true
        for member in members:
            if member.is_dir():
                new.writestr(_like(member), b"")
            elif member is not record and member.filename not in signatures:
                replacement = replacements.get(installed_name(member.filename)[1])
                try:
                    rows.append(_copy_member(old, new, member, replacement, advance))
                except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                    raise InputError(
                        f"{source}: corrupt member {member.filename}: {error}"
                    ) from error
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, (record.filename, "", "")])
        new.writestr(_like(record), text.getvalue())


def _like(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(member.filename, member.date_time)
    entry.external_attr, entry.create_system = member.external_attr, member.create_system
    entry.compress_type = member.compress_type
    return entry


def _copy_member(
    old: zipfile.ZipFile,
    new: zipfile.ZipFile,
    member: zipfile.ZipInfo,
    replacement: Path | None,
    advance: Callable[[int], None],
) -> tuple[str, str, str]:
    entry, digest = _like(member), hashlib.sha256()
    entry.file_size = size = replacement.stat().st_size if replacement else member.file_size
    with (
        replacement.open("rb") if replacement else old.open(member) as source,
        new.open(entry, "w") as copy,
    ):
        while chunk := source.read(_CHUNK):
            digest.update(chunk)
            copy.write(chunk)
            advance(len(chunk))
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return member.filename, f"sha256={encoded}", str(size)
