"""Where the loader finds a `DT_NEEDED` name."""

import functools
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..inputs.environments import Environment
from ..inputs.folder import read_file
from ..inputs.model import SITE, Binary, Input, Role
from .system import C_LIBRARY, is_c_library, is_system_library, system_library

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_MACHINE = Input("this machine", Role.MACHINE)
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class Search:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._musl = environment.uses_musl
        self._real = {file.path.resolve(): file for file in environment.binaries if file.path}
        self._outside: dict[Path, Binary | None] = {}
        self._found: dict[tuple[str, tuple[str, ...], bool], Binary | None] = {}
        self._folders = functools.cache(self._search_path)

    def find(self, name: str, chain: Sequence[Binary]) -> Binary | None:
        """`chain` is the file that needs `name`, then the files that caused its loading."""
        if is_c_library(name):
            return system_library(C_LIBRARY)
        user = chain[0]
        if "/" in name:
            return self._at(self._expand(name, user), user)
        if self._musl:
            folders = tuple(folder for file in chain for folder in self._folders(file))
        elif user.elf.runpath is not None:
            folders = self._folders(user)
        else:
            inherited = (file for file in chain if file.elf.runpath is None)
            folders = tuple(folder for file in inherited for folder in self._folders(file))
        if user.path:
            variable = tuple(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
            after_rpath = user.elf.runpath is None and not self._musl
            folders = folders + variable if after_rpath else variable + folders
        key = name, folders, user.path is not None
        if key not in self._found:
            self._found[key] = next(filter(None, self._candidates(name, folders, user)), None)
        return self._found[key]

    def _candidates(
        self, name: str, folders: Sequence[str], user: Binary
    ) -> Iterator[Binary | None]:
        system = is_system_library(name, self._musl)
        for folder in folders:
            found = self._at(f"{folder}/{name}", user)
            yield found if found and (found.is_given or not system) else None
        # A loose file has no place of its own, so it serves wherever its name is wanted.
        for file in self._real.values():
            if not file.source.import_root and name in (file.elf.soname, file.file_name):
                yield file
        if system:
            yield system_library(name)
        elif user.path:
            yield from (self._at(f"{folder}/{name}", user) for folder in _machine_folders())

    def _search_path(self, file: Binary) -> tuple[str, ...]:
        folders = file.elf.rpath if file.elf.runpath is None else file.elf.runpath
        return tuple(self._expand(folder, file) for folder in folders)

    def _expand(self, path: str, file: Binary) -> str:
        origin = file.path.parent.as_posix() if file.path else f"{SITE}/{file.location}/.."
        return _ORIGIN.sub(lambda _: origin, path)

    def _at(self, path: str, user: Binary) -> Binary | None:
        normal = posixpath.normpath(path)
        if normal.startswith(SITE.rsplit("/", 3)[0]):
            inside = normal.removeprefix(f"{SITE}/")  # the usual case, which `relpath` is slow at
            location = posixpath.relpath(normal, SITE) if inside == normal else inside
            return self._environment.files.get(location)
        if not user.path:
            return None
        # Wheels are installed into a folder that is given with them.
        for item in self._environment.inputs:
            if item.import_root and normal.startswith(f"{item.import_root.as_posix()}/"):
                file = self._environment.files.get(posixpath.relpath(normal, item.import_root))
                if file and file.source.wheel:
                    return file
        if not os.path.isfile(path):
            return None
        real = Path(path).resolve()
        found = self._real.get(real) or self._read_outside(real, path)
        return found if found and found.elf.abi == user.elf.abi else None

    def _read_outside(self, real: Path, path: str) -> Binary | None:
        if real not in self._outside:
            elf = read_file(real, path)
            name = posixpath.normpath(path)
            found = Binary(name, name, elf, _MACHINE, "<machine>", Path(path)) if elf else None
            self._outside[real] = found
        return self._outside[real]


@functools.cache
def _machine_folders() -> tuple[str, ...]:
    """The folders that `ldconfig` puts in the loader's cache, then the built-in ones."""
    files = [Path("/etc/ld.so.conf"), *sorted(Path("/etc/ld.so.conf.d").glob("*.conf"))]
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    listed = [folder for text in texts for folder in re.findall(r"(?m)^\s*(/[^\s#]+)", text)]
    return (*listed, *_DEFAULT_FOLDERS)
