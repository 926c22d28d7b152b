"""Which distribution installed a file, from pip's and conda's records."""

import csv
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from packaging_tool.base.errors import InputError

from .model import reading


class Owner(NamedTuple):
    """An installed distribution."""

    name: str
    version: str
    is_wheel: bool  # conda builds its packages against each other, so they count as one build

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


def installed_files(root: Path, files: Iterable[Path]) -> dict[str, Owner]:
    """The owners of absolute paths, by the records among `files`."""
    conda: dict[str, Owner] = {}
    pip: dict[str, Owner] = {}
    for file in files:
        if file.name == "RECORD" and file.parent.suffix == ".dist-info":
            pip |= _from_record(file)
        elif file.suffix == ".json" and file.parent == root / "conda-meta":
            conda |= _from_conda(file)
    return conda | pip


def _from_record(record: Path) -> dict[str, Owner]:
    name, _, version = record.parent.stem.partition("-")
    owner, site = Owner(canonicalize_name(name), version, is_wheel=True), str(record.parent.parent)
    if not os.access(record, os.R_OK):
        return {}  # reported with the folder's other unreadable files
    with reading(str(record)), record.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return {os.path.normpath(f"{site}/{row[0]}"): owner for row in csv.reader(file) if row}
        except csv.Error as error:
            raise InputError(f"{record}: {error}") from error


def _from_conda(record: Path) -> dict[str, Owner]:
    try:
        with reading(str(record)):
            data = json.loads(record.read_bytes())
        owner = Owner(str(data["name"]), str(data["version"]), is_wheel=False)
        return {os.path.join(record.parent.parent, name): owner for name in data.get("files", ())}
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{record}: not a record of a conda package: {error}") from error
