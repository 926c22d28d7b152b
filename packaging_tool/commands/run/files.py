"""The real files behind the names in a log, and whose they are."""

import functools
import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.base.file_names import library_stem
from packaging_tool.elf.file import (
    ABSENT,
    Defect,
    ElfFile,
    Fault,
    for_another_machine,
    unreadable_elf,
)
from packaging_tool.inputs.folder import read_among_others, read_file
from packaging_tool.inputs.model import Binary, Input, Role, real_path
from packaging_tool.inputs.owners import Owner, installed_files
from packaging_tool.known.system import SYSTEM, is_system_library
from packaging_tool.model.python.source.modules import top_of

_SYSTEM_FOLDERS = re.compile(r"/(usr/)?(lib\w*|s?bin)/")


class Files:
    """Each file is read once, however many processes and names it has."""

    def __init__(self, folders: Iterable[str], command: Sequence[str]) -> None:
        """Relative names start from one of `folders`, or from somewhere below them."""
        self._folders = [*folders, *_folders_named_in(command)]
        self._read = functools.cache(self._read_real)
        self._records = functools.cache(_records_in)
        self.find = functools.cache(self._find)
        self.refused = functools.cache(self._refused)
        self._first_packages: dict[str, str] = {}
        self.inputs: dict[str, Input] = {}
        self.packages: dict[Binary, str] = {}  # the top-level Python package that holds a file

    def _find(self, name: str, layout: tuple[int, int] | None) -> Binary | None:
        if "/" not in name:  # a program, which is not looked for here
            return None
        paths = [name] if os.path.isabs(name) else (f"{folder}/{name}" for folder in self._starts())
        for path in paths:
            elf = _facts(real_path(Path(path))) if os.path.isfile(path) else None
            if elf and (not layout or _dynamic_address(elf) == layout[0]):
                return self._read(real_path(Path(path)))
        return None

    def find_program(self, name: str) -> Binary | None:
        return self.find(name if "/" in name else shutil.which(name) or name, None)

    def unknown_program(self, name: str, libraries: Iterable[Binary]) -> Binary:
        """Stands for a program that cannot be found, so that its libraries are still judged."""
        needed = tuple(file.elf.soname or file.file_name for file in libraries)
        return Binary(
            name,
            name,
            replace(unreadable_elf(None), needed=needed, is_program=True),
            SYSTEM,
            "<machine>",
        )

    def _refused(self, name: str, program: Binary) -> Binary:
        """The file of a `dlopen` that failed before anything was mapped."""
        if "/" in name and os.path.isfile(name) and os.access(name, os.R_OK):
            elf = read_among_others(Path(name), name) or unreadable_elf(
                Defect(Fault.NO_LIBRARY, "invalid ELF header")
            )
            if elf.contents and program.elf.contents and elf.abi != program.elf.abi:
                elf = for_another_machine(elf)
            return self._described(real_path(Path(name)), elf)
        return self._described(Path(name), unreadable_elf(ABSENT))

    def neighbours_of(self, file: Binary, name: str) -> list[Binary]:
        """The unloaded files of its package that are named like a library that it needs."""
        root, package = file.source.import_root, top_of(file.location).partition(".")[0]
        if not root:
            return []
        paths = root.glob(f"{glob.escape(package)}*/**/{glob.escape(library_stem(name))}*.so*")
        return [self._read(real_path(path)) for path in paths if _facts(real_path(path))]

    def _starts(self) -> Iterator[str]:
        """The log does not say where a process worked, so a file's layout must tell."""
        yield from self._folders
        below = (folder for top in self._folders for folder, _, _ in os.walk(top))
        yield from itertools.islice(below, limits.SEARCHED_FOLDERS)

    def _read_real(self, path: Path) -> Binary:
        return self._described(path, _facts(path) or unreadable_elf(ABSENT))

    def _described(self, path: Path, elf: ElfFile) -> Binary:
        site, owner = self._owner(path)
        root = site if owner and owner.is_wheel else _above_packages(path)
        location = os.path.relpath(path, root) if root else f"<loose>{path.parent}/<>/{path.name}"
        package = re.split(r"[/.]", location)[0] if root else ""
        is_the_systems = not owner and not root and bool(_SYSTEM_FOLDERS.match(str(path)))
        is_python = "Py_Initialize" in elf.symbols.exports or path.parent.name == "lib-dynload"
        is_the_systems |= is_python and not (owner and owner.is_wheel)
        if owner and owner.is_wheel:
            name, distribution = location, owner.name
        else:
            name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
            distribution = f"<{'machine' if is_the_systems else package}>"
        label = (
            "Python"
            if is_python and is_the_systems
            else str(owner or package or ("the system" if is_the_systems else "other files"))
        )
        source = self.inputs.setdefault(label, Input(label, Role.MAIN, import_root=root))
        source.is_the_systems = is_the_systems
        if is_system_library(elf.soname) and not (owner and owner.is_wheel):
            source = SYSTEM
        file = Binary(name, location, elf, source, distribution, path, str(owner or ""))
        if source is not SYSTEM and elf.contents:
            source.binaries.append(file)
        if is_python and file.entry_points and not root:
            self.packages[file] = file.module_name  # of the standard library
            return file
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
