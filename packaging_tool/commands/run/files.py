"""The real files behind the names in a log, and whose they are."""

import functools
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.elf.file import ElfFile
from packaging_tool.inputs.folder import read_file
from packaging_tool.inputs.model import Binary, Input, Role, real_path
from packaging_tool.inputs.owners import Owner, installed_files
from packaging_tool.known.system import SYSTEM, is_system_library

_SYSTEM_FOLDERS = re.compile(r"/(usr/)?(lib\w*|s?bin)/")


class Files:
    """Each file is read once, however many processes and names it has."""

    def __init__(self, folders: Iterable[str], command: Sequence[str]) -> None:
        """Relative names start from one of `folders`, or from somewhere below them."""
        self._folders = [*folders, *_folders_named_in(command)]
        self._read = functools.cache(self._read_real)
        self._records = functools.cache(_records_in)
        self.find = functools.cache(self._find)
        self._first_packages: dict[str, str] = {}
        self.inputs: dict[str, Input] = {}
        self.packages: dict[Binary, str] = {}  # the top-level Python package that holds a file

    def _find(self, name: str, layout: tuple[int, int] | None, is_program: bool) -> Binary | None:
        if is_program and "/" not in name:
            name = shutil.which(name) or name
        paths = [name] if os.path.isabs(name) else (f"{folder}/{name}" for folder in self._starts())
        for path in paths:
            elf = _facts(real_path(Path(path))) if os.path.isfile(path) else None
            if elf and (not layout or _dynamic_address(elf) == layout[0]):
                return self._read(real_path(Path(path)))
        return None

    def _starts(self) -> Iterator[str]:
        """The log does not say where a process worked, so a file's layout must tell."""
        yield from self._folders
        below = (folder for top in self._folders for folder, _, _ in os.walk(top))
        yield from itertools.islice(below, limits.SEARCHED_FOLDERS)

    def _read_real(self, path: Path) -> Binary:
        elf = _facts(path)
        assert elf
        site, owner = self._owner(path)
        root = site if owner and owner.is_wheel else _above_packages(path)
        location = os.path.relpath(path, root) if root else f"<loose>{path.parent}/<>/{path.name}"
        package = re.split(r"[/.]", location)[0] if root else ""
        is_the_systems = not owner and not root and bool(_SYSTEM_FOLDERS.match(str(path)))
        if owner and owner.is_wheel:
            name, distribution = location, owner.name
        else:
            name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
            distribution = f"<{'machine' if is_the_systems else package}>"
        label = str(owner or package or ("the system" if is_the_systems else "other files"))
        source = self.inputs.setdefault(label, Input(label, Role.MAIN, import_root=root))
        source.is_the_systems = is_the_systems
        if is_system_library(elf.soname) and not (owner and owner.is_wheel):
            source = SYSTEM
        file = Binary(name, location, elf, source, distribution, path, str(owner or ""))
        if source is not SYSTEM:
            source.binaries.append(file)
        is_importable = file.entry_points or (root and (root / package / "__init__.py").is_file())
        if is_importable:
            self._first_packages.setdefault(distribution, package)
        # A folder of libraries, such as `pkg.libs`, is loaded by its distribution's package.
        self.packages[file] = (
            package if is_importable else self._first_packages.get(distribution, package)
        )
        return file

    def _owner(self, path: Path) -> tuple[Path | None, Owner | None]:
        for folder in path.parents:
            if owner := self._records(folder).get(str(path)):
                return folder, owner
        return None, None


@functools.cache
def _facts(path: Path) -> ElfFile | None:
    try:
        return read_file(path, str(path))
    except InputError:
        return None  # changed or unreadable since; the caller reports it


def forget() -> None:
    _facts.cache_clear()


def _dynamic_address(elf: ElfFile) -> int | None:
    segment = elf.contents and elf.contents.image.segment("PT_DYNAMIC")
    return segment.address if segment else None


def _records_in(folder: Path) -> dict[str, Owner]:
    records = (*folder.glob("*.dist-info/RECORD"), *folder.glob("conda-meta/*.json"))
    try:
        return installed_files(folder, records)
    except InputError:
        return {}  # which costs the files their distributions' names, and no more


def _above_packages(path: Path) -> Path | None:
    packages = [folder for folder in path.parents if os.path.isfile(folder / "__init__.py")]
    return packages[-1].parent if packages and packages[0] in path.parents[:4] else None


def _folders_named_in(command: Sequence[str]) -> list[str]:
    words = (word for argument in command[1:] for word in re.findall(r"/[^\s'\";:&|()]+", argument))
    folders = (word if os.path.isdir(word) else os.path.dirname(word) for word in words)
    return [folder for folder in folders if folder != "/" and os.path.isdir(folder)]
