"""Python's import system over the inputs' files.

A module is known by its key: its installed path without a suffix, such as `pkg/sub/_a`.
"""

import fnmatch
import functools
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator

from packaging_tool.base.file_names import module_file
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import SITE, Binary, Source, location_of

# Stands for any part of a path that cannot be worked out.
WILDCARD = "\ufff0"
_PTH_CODE = (b"import ", b"import\t")


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


def top_of(key: str) -> str:
    return key.partition("/")[0]


def child_of(key: str, name: str) -> str:
    return f"{key}/{name}" if key else name


def is_private_outsider(name: str) -> bool:
    """Whether a top-level name is like `_foo`, as native modules are, and not Python's own."""
    return name.startswith("_") and not name.endswith("__") and name not in sys.stdlib_module_names


def source_key(location: str) -> str:
    return location.removesuffix(".pyc").removesuffix(".py").removesuffix("/__init__")


class ModuleIndex:
    """The modules and libraries of one installation."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.natives = frozenset(environment.files)
        # A package wins over a module; then an extension module over source, and that over `.pyc`.
        self.extensions: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        for location in sorted(environment.sources, key=_precedence):
            self.sources[source_key(location)] = location
        files = environment.files
        for location in sorted(
            files, key=lambda at: (bool(files[at].elf.contents), _precedence(at))
        ):
            if module := module_file(location):
                key = module.key
                if "/__init__." in location or "/__init__." not in self.sources.get(key, ""):
                    self.extensions[key] = location
        self.native_folders = _folders(self.natives)
        self.folders = self.native_folders | _folders(environment.sources)
        self.startup_files = sorted(
            key
            for key in self.sources
            if key.endswith((".pth", "sitecustomize")) and self._is_on_the_path(parent_of(key))
        )
        self._roots = [""]
        for key in self.startup_files:
            self._roots += self._added_folders(key)
        self.own_files = functools.cache(self._own_files)
        self.unneeded_libraries = functools.cache(self._unneeded_libraries)
        self.lineage = functools.cache(self._lineage)

    def __contains__(self, key: str) -> bool:
        return key in self.sources or key in self.extensions or key in self.folders

    def source(self, key: str) -> Source:
        return self.environment.sources[self.sources[key]]

    def owner(self, key: str) -> str:
        """The distribution that installed a module's source; empty if that is not known."""
        return self.environment.owner(self.sources.get(key, ""))

    def text(self, key: str) -> bytes:
        """The code that Python runs. Of a `.pth` file, that is the lines that import."""
        text = self.source(key).read()
        if not key.endswith(".pth"):
            return text
        lines = text.splitlines()
        return b"\n".join(line if line.startswith(_PTH_CODE) else b"" for line in lines)

    def _is_on_the_path(self, folder: str) -> bool:
        return not folder or folder.endswith(("site-packages", "dist-packages"))

    def _added_folders(self, key: str) -> list[str]:
        lines = os.fsdecode(self.source(key).read()).split() if key.endswith(".pth") else []
        folders = (posixpath.normpath(child_of(parent_of(key), line)) for line in lines)
        return [folder for folder in folders if folder in self.folders]

    def path(self, key: str) -> str:
        """A module's `__file__`."""
        return f"{SITE}/{self.extensions.get(key) or self.sources.get(key, key)}"

    def key_at(self, path: str) -> str | None:
        """The module whose file this is."""
        if WILDCARD not in path and self.sources.get(key := source_key(_location(path))):
            return key
        found = self.natives_at(path)
        keys = [key for key, location in self.extensions.items() if location in found]
        return keys[0] if len(keys) == 1 else None

    def is_extension_module(self, key: str) -> bool:
        """As opposed to a plain library, whose file name would also do for one."""
        return key in self.extensions and bool(
            self.environment.files[self.extensions[key]].entry_points
        )

    def is_package(self, key: str) -> bool:
        """Whether it is a regular package, as opposed to a module or a namespace."""
        return "/__init__." in (self.extensions.get(key) or self.sources.get(key, ""))

    def package_of(self, key: str) -> str:
        """What the module's relative imports start from."""
        return key if self.is_package(key) else parent_of(key)

    def root_of(self, key: str) -> str:
        """The outermost regular package around a module; for a lone module, its folder."""
        return next(filter(self.is_package, self.lineage(key)), parent_of(key))

    def _lineage(self, key: str) -> list[str]:
        """The keys that importing `key` runs, parents first."""
        parts = key.split("/")
        keys = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        first = len(parts) - 1
        while first and keys[first - 1] not in self._roots:
            name = parts[first - 1]
            if not name.isidentifier() and ("." in name or not self.is_package(keys[first - 1])):
                break
            first -= 1
        return keys[first:]

    def _own_files(self, package: str) -> list[str]:
        """The locations of the libraries and modules that were installed with a package."""
        files = self.environment.files
        inside = [at for at in files if parent_of(at) == package or at.startswith(f"{package}/")]
        owners = {files[at].distribution for at in inside if not files[at].is_unowned}
        if owner := self.owner(package):
            owners = {owner}
        beside = (at for at, file in files.items() if file.distribution in owners)
        found = {files[at]: at for at in (*inside, *beside) if not files[at].elf.is_program}
        return sorted(found.values())

    def importers_of(self, *locations: str) -> list[str]:
        """The modules of the files' package that name each of these extension modules."""
        stems = [os.fsencode(at.rpartition("/")[2].partition(".")[0]) for at in locations]
        own = (key for key in self.sources if top_of(key) == top_of(locations[0]))
        return [key for key in own if all(stem in self.text(key) for stem in stems)]

    def _unneeded_libraries(self, package: str) -> list[Binary]:
        """The package's libraries that only an explicit load can bring in."""
        files = [self.environment.files[at] for at in self.own_files(package)]
        needed = {name for file in files for name in file.elf.needed}
        libraries = (file for file in files if not file.entry_points)
        return [file for file in libraries if needed.isdisjoint((file.elf.soname, file.file_name))]

    def name(self, key: str) -> str:
        return ".".join(part.rpartition("/")[2] for part in self.lineage(key))

    def find(self, name: str, importer: str = "") -> str | None:
        """The key of an absolute import, if its top-level package is among the inputs.

        The module itself may still be missing.
        """
        top, path = name.partition(".")[0], name.replace(".", "/")
        for root in self._roots:
            if top and child_of(root, top) in self:
                return child_of(root, path)
        # In a build tree the importer's own package lies further down, under `src/`, say.
        for ancestor in self.lineage(importer):
            if ancestor.rpartition("/")[2] == top and not self.is_package(parent_of(ancestor)):
                return child_of(parent_of(ancestor), path)
        return None

    def find_anywhere(self, name: str) -> str | None:
        """The key of a module that the user named."""
        path = name.replace(".", "/")
        if path and path in self:
            return path
        keys = (*self.extensions, *self.sources)
        nested = (key for key in keys if key.endswith(f"/{path}"))
        return min(
            (key for key in nested if not self.is_package(key[: -len(path) - 1])),
            key=len,
            default=None,
        )

    @functools.cached_property
    def top_level(self) -> list[str]:
        """The outermost regular packages and modules."""
        return sorted(
            key
            for key in (*self.sources, *filter(self.is_extension_module, self.extensions))
            if (lineage := self.lineage(key))[-1].rpartition("/")[2].isidentifier()
            and not any(map(self.is_package, lineage[:-1]))
            and (self.is_package(key) or len(lineage) == 1)
        )

    def natives_at(self, path: str) -> list[str]:
        """The locations of the ELF files that `path` may name."""
        folder, _, name = path.rpartition("/")
        if WILDCARD not in path:
            location = _location(path)
            return [location] if location in self.natives else []
        if self.tells_too_little(path):
            return []
        name = name if folder else name.removeprefix(WILDCARD)
        found = self._named(name.replace(WILDCARD, "*"))
        tail = folder.rpartition(WILDCARD)[2].strip("/")
        return [at for at in found if parent_of(at).endswith(tail)] or found

    def tells_too_little(self, path: str) -> bool:
        """Whether so little of the file name is known that it could be any library."""
        name = path.rpartition("/")[2]
        known = name.replace(WILDCARD, "").replace(".so", "").removeprefix("lib").strip(".")
        return WILDCARD in name and not known

    def exists(self, path: str) -> bool | None:
        """None when the inputs cannot tell."""
        if self.natives_at(path):
            return True
        if WILDCARD in path or not path.startswith(SITE):
            return None
        location = _location(path)
        if location in self.folders or location in self.environment.sources:
            return True
        return False if re.search(r"\.(so(\.\d+)*|py|dylib|dll|pyd)$", location) else None

    def glob(self, pattern: str) -> Iterator[str]:
        """The ELF files that match. Other files cannot be loaded, so they do not matter."""
        if WILDCARD in pattern:
            found = self.natives_at(pattern)
        else:
            pattern = _location(pattern)
            found = [
                location
                for location in fnmatch.filter(sorted(self.natives), pattern)
                if "**" in pattern or location.count("/") == pattern.count("/")
            ]
        return (posixpath.normpath(f"{SITE}/{location}") for location in found)

    @functools.cached_property
    def by_file_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for location in sorted(self.natives):
            names.setdefault(location.rpartition("/")[2], []).append(location)
        return names

    def _named(self, pattern: str) -> list[str]:
        names = fnmatch.filter(self.by_file_name, pattern)
        return [location for name in names for location in self.by_file_name[name]]


def _location(path: str) -> str:
    return location_of(path) if path.startswith("/") else "/"


def _precedence(location: str) -> tuple[bool, bool, int]:
    return "/__init__." in location, not location.endswith(".pyc"), len(location)


def _folders(locations: Iterable[str]) -> set[str]:
    folders = {""}
    for location in locations:
        while (location := parent_of(location)) not in folders:
            folders.add(location)
    return folders
