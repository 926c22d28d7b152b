"""Where the loader finds a `DT_NEEDED` name."""

import functools
import logging
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging_tool.base.file_names import without_hashes
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.folder import read_among_others
from packaging_tool.inputs.model import PREFIX, SITE, Binary, Input, Role, location_of, real_path
from packaging_tool.inputs.prefixes import python_of
from packaging_tool.inputs.systems import Files, this_machine
from packaging_tool.inputs.tags import machine_of
from packaging_tool.known import system

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_LIB = re.compile(r"\$LIB\b|\$\{LIB\}")
_PLATFORM = re.compile(r"\$PLATFORM\b|\$\{PLATFORM\}")
_MACHINE = Input("the system's own files", Role.MACHINE)
_HWCAPS = re.compile(r"glibc-hwcaps/[^/]+/")
_log = logging.getLogger(__name__)


_PUBLIC_IN_CPYTHON = re.compile("Py(?!Py)")


class Search:
    """The loader's search among the inputs, and then in the system, if that is known."""

    def __init__(self, environment: Environment) -> None:
        self._environment, self._interpreter = environment, environment.interpreter
        self._stated = environment.system
        self._musl, self.system_of = environment.uses_musl, environment.system_of
        files = (*environment.rejects, *environment.binaries)
        self._real = {real_path(file.path): file for file in files if file.path}
        self._outside: dict[Path, Binary | None] = {}
        self._found: dict[tuple[str, tuple[str, ...], bool, bool], Binary | None] = {}
        self.versions_in = functools.cache(self._versions_in)
        self.folders = functools.cache(self._search_path)
        self._loose: dict[str, Binary] = {}
        for file in self._real.values():
            if not file.source.import_root:
                self._loose.setdefault(file.elf.soname, file)
                self._loose.setdefault(file.file_name, file)
        self._variants = [
            at for at in environment.files if "glibc-hwcaps/" in at and not self._musl
        ]
        # Python opens the libraries, which then inherit its `RPATH`.
        program = self._interpreter
        is_there = program and os.path.isfile(program)
        opener = program and is_there and self._read_outside(real_path(program), str(program))
        self._opener = [opener] if opener else []

    def _files_for(self, user: Binary) -> Files | None:
        """The system's files that the user's search can reach; None if only a tag promises any."""
        if self._stated or user.is_given:
            return self.system_of(user).files
        return this_machine().files if user.path or self._opener else None

    def _variable(self, user: Binary) -> tuple[str, ...]:
        files = self._files_for(user)
        return tuple(_inside(files, folder) for folder in files.library_path) if files else ()

    def find(self, name: str, chain: Sequence[Binary]) -> Binary | None:
        """`chain` is the file that needs `name`, then the files that caused its loading."""
        if system.is_c_library(name, self._musl):
            return system.system_library(system.C_LIBRARY)
        user = chain[0]
        if "/" in name:
            return next(
                filter(None, (self._at(path, user) for path in self._expand(name, user))), None
            )
        if self._musl:
            folders = tuple(folder for file in chain for folder in self.folders(file))
        elif user.elf.runpath is not None:
            folders = self.folders(user)
        else:
            openers = [] if chain[-1].elf.is_program else self._opener
            inherited = (file for file in (*chain, *openers) if file.elf.runpath is None)
            folders = tuple(folder for file in inherited for folder in self.folders(file))
        variable = self._variable(user)
        after_rpath = user.elf.runpath is None and not self._musl
        folders = folders + variable if after_rpath else variable + folders
        key = name, folders, bool(self._files_for(user)), user.elf.skips_default_folders
        if key not in self._found:
            self._found[key] = next(filter(None, self._candidates(name, folders, user)), None)
            _log.debug("%s needs %s: %s, from %s", user.name, name, self._found[key], folders)
        return self._as_shipped(name, chain[-1], self._found[key])

    def python_lacks(self, symbol: str) -> bool:
        """Whether this installation's Python surely does not export it."""
        tag = self._environment.python_tag
        exporters = system.pythons_exporting().get(symbol, [])
        if not exporters and not _PUBLIC_IN_CPYTHON.match(symbol):
            return False  # a release or a kind of Python that we have no table of may have it
        if self._python_files:
            return not any(symbol in file.symbols.exports for file in self._python_files)
        return tag in system.known_pythons() and tag not in exporters

    @functools.cached_property
    def _python_files(self) -> list[Binary]:
        """The interpreter and its libraries, if they can be read and are the installation's."""
        interpreter = self._interpreter
        if not self._opener or not interpreter:
            return []
        needed = [self.find(name, self._opener) for name in self._opener[0].elf.needed]
        is_ours = python_of(interpreter).tag == self._environment.python_tag
        return [*self._opener, *filter(None, needed)] if is_ours and all(needed) else []

    def without_the_variable(self, name: str, user: Binary) -> Binary | None:
        """What the user's search would find if LD_LIBRARY_PATH were not set."""
        if not self._variable(user):
            return None
        return next(filter(None, self._candidates(name, self.folders(user), user)), None)

    def is_on_the_variable(self, file: Binary, user: Binary) -> bool:
        name = file.elf.soname or file.file_name
        return any(self._at(f"{folder}/{name}", user) is file for folder in self._variable(user))

    def is_in_a_default_folder(self, file: Binary) -> bool:
        files = self._files_for(file)
        return bool(file.path and files and _is_a_default_folder(files, str(file.path.parent)))

    @functools.cached_property
    def loaded_with_python(self) -> list[Binary]:
        """The libraries of a named system's interpreter, which are global before any import."""
        if not self._stated or not self._opener:
            return []
        needed = (self.find(name, self._opener) for name in self._opener[0].elf.needed)
        return [file for file in dict.fromkeys(needed) if file and file.elf.contents]

    def opened_by_python(self, name: str) -> Binary | None:
        """What a bare name in a call of ctypes leads to."""
        users = self._opener or self._environment.binaries[:1]
        return self.find(name, users) if users else None

    def _as_shipped(self, name: str, root: Binary, found: Binary | None) -> Binary | None:
        """A build tree's program, given beside a wheel, is meant to try the wheel's libraries."""
        is_a_test = root.elf.is_program and root.path and root.role is Role.MAIN
        if (
            not is_a_test
            or (found and found.is_given)
            or system.is_system_library(name, self._musl)
        ):
            return found
        return self._shipped.get(name, found)

    @functools.cached_property
    def _shipped(self) -> dict[str, Binary]:
        """The wheels' libraries, by their names before auditwheel added a hash."""
        files = [file for file in self._environment.binaries if file.source.wheel]
        own = (file for file in reversed(files) if file.role is Role.MAIN)
        return {without_hashes(file.elf.soname or file.file_name): file for file in own}

    def in_the_system(self, name: str, user: Binary) -> Binary | None:
        """The file that the loader's cache or its default folders have."""
        files = self._files_for(user)
        if not files:
            return None
        found = (self._at(files.root.at(path), user) for path in files.loader.places_of(name))
        return next(filter(None, found), None)

    @functools.cached_property
    def passed_over(self) -> list[Binary]:
        """Builds of a library for lesser CPUs than the best that it is built for."""
        files = self._environment.files
        builds: dict[str, list[str]] = {}
        for location in self._variants:
            builds.setdefault(_HWCAPS.sub("", location), []).append(location)
        others = []
        for plain, locations in builds.items():
            best, *_ = (at for at in _with_variants(plain) if at in (*locations, plain))
            others += [files[at] for at in (*locations, plain) if at != best and at in files]
        return others

    def _candidates(
        self, name: str, folders: Sequence[str], user: Binary
    ) -> Iterator[Binary | None]:
        # Data stands in for the tag's libraries, so that a verdict is the same on every machine.
        is_system = system.is_system_library(name, self._musl) and not self._stated
        files = self._files_for(user)
        for folder in folders:
            path = f"{folder}/{name}"
            if is_system and files and _is_a_default_folder(files, folder):
                continue
            candidates = _with_variants(path) if self._variants else [path]
            for candidate in candidates:
                yield self._at(candidate, user)
        # A loose file has no place of its own, so it serves wherever its name is wanted.
        yield self._loose.get(name)
        if user.elf.skips_default_folders and not self._musl:
            return
        if is_system:
            if (
                not files
                or not self._runs_there(user)
                or any(map(files.root.file, files.loader.places_of(name)))
            ):
                yield system.system_library(name)
        elif system.is_musl_name(name) and name.endswith(".so") and not self._stated:
            yield system.system_library(system.C_LIBRARY)
        else:
            yield self.in_the_system(name, user)

    def _search_path(self, file: Binary) -> tuple[str, ...]:
        folders = file.elf.rpath if file.elf.runpath is None else file.elf.runpath
        if self._musl and any("$" in _ORIGIN.sub("", folder) for folder in folders):
            return ()  # musl drops the whole path for a token that it does not know
        if not self.system_of(file).is_known:  # and systems differ in what the others stand for
            folders = tuple(folder for folder in folders if not _has_a_token(folder))
        return tuple(path for folder in folders for path in self._expand(folder, file))

    def behind_a_token(self, name: str, user: Binary) -> tuple[str, bool]:
        """A folder with `$LIB` or `$PLATFORM` that may hold a library, and whether it must."""
        folders = user.elf.rpath if user.elf.runpath is None else user.elf.runpath
        for folder in filter(_has_a_token, () if self._musl else folders):
            found = [self._at(f"{path}/{name}", user) for path in self._expand(folder, user)]
            if any(found):
                return folder, all(found)
        return "", False

    def _expand(self, path: str, file: Binary) -> list[str]:
        """Each thing that the path may stand for."""
        origin = f"{SITE}/{file.location}/.."
        if file.path:  # the kernel tells the loader where a program really is
            origin = (real_path(file.path) if file.elf.is_program else file.path).parent.as_posix()
        files = self._files_for(file)
        paths = [_inside(files, path) if files else path]
        for token, values in ((_LIB, system.LIB_FOLDERS), (_PLATFORM, system.PLATFORMS)):
            if token.search(path) and not self._musl:
                machine = machine_of(file.elf.abi)
                paths = [
                    token.sub(value.format(machine=machine), old)
                    for old in paths
                    for value in values
                ]
        return [_ORIGIN.sub(lambda _: origin, path) for path in paths]

    def _runs_there(self, user: Binary) -> bool:
        files = self._files_for(user)
        return bool(
            files and files.loader.abi == user.elf.abi and files.loader.is_musl == self._musl
        )

    def _versions_in(self, need: Binary, name: str, user: Binary) -> frozenset[str]:
        """The symbol versions that a dependency defines; none if that is not known."""
        if not need.elf.contents and self._runs_there(user):
            need = self.in_the_system(name, user) or need
        return need.elf.defined_versions

    def _at(self, path: str, user: Binary) -> Binary | None:
        normal, files = posixpath.normpath(path), self._files_for(user)
        if normal.startswith(PREFIX):
            location = location_of(normal)
            if found := self._environment.files.get(location):
                return found if _fits(found, user) else None
            if not self._stated or not self._interpreter:
                return None
            # A wheel's path may lead on to the prefix that it is installed in.
            path = f"{self._interpreter.parents[1]}{normal.removeprefix(PREFIX)}"
        elif not files and not user.path:
            return None
        # Wheels are installed into a folder that is given with them.
        for item in self._environment.inputs:
            if item.import_root and normal.startswith(f"{item.import_root.as_posix()}/"):
                file = self._environment.files.get(posixpath.relpath(normal, item.import_root))
                if file and file.source.wheel:
                    return file
        is_the_systems = files and files.root.holds(path)
        real = files.root.real(path) if files and is_the_systems else real_path(Path(path))
        if not os.path.isfile(real) or not os.access(real, os.R_OK):
            return None
        found = self._real.get(real) or (self._read_outside(real, path) if is_the_systems else None)
        return found if found and _fits(found, user) else None

    def _read_outside(self, real: Path, path: str) -> Binary | None:
        if real not in self._outside:
            self._outside[real] = None
            name = posixpath.normpath(path)
            if self._stated and self._stated.files:
                name = self._stated.files.root.name_of(name)
            if elf := read_among_others(real, name):
                source = system.SYSTEM if system.is_system_library(elf.soname) else _MACHINE
                place = real if elf.is_program else Path(path)
                self._outside[real] = Binary(name, name, elf, source, "<machine>", place)
        return self._outside[real]


def _fits(found: Binary, user: Binary) -> bool:
    """Whether the search stops at the file. It passes over one for another machine."""
    return found.elf.abi == user.elf.abi or not found.elf.abi[0] or not user.elf.abi[0]


def _has_a_token(path: str) -> bool:
    return bool(_LIB.search(path) or _PLATFORM.search(path))


def _inside(files: Files, path: str) -> str:
    return files.root.at(path) if path.startswith("/") else path


def _is_a_default_folder(files: Files, folder: str) -> bool:
    return files.root.real(folder) in files.loader.real_folders


def _with_variants(path: str) -> list[str]:
    folder, slash, name = path.rpartition("/")
    return [*(f"{folder}{slash}glibc-hwcaps/{level}/{name}" for level in system.HWCAPS), path]
