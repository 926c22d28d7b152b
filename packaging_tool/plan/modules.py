"""Python's import system over the inputs' files.

A module is known by its key: its installed path without a suffix, such as `pkg/sub/_a`.
"""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Iterator

from ..inputs.environments import Environment
from ..inputs.model import SITE

# Stands for any part of a path that cannot be worked out.
WILDCARD = "\ufff0"
_EXTENSION = re.compile(r"(.*/)?([^./]+)(?:\.(?:cpython-|abi3|pypy|graalpy)[^./]*)?\.so")


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


def top_of(key: str) -> str:
    return key.partition("/")[0]


def child_of(key: str, name: str) -> str:
    return f"{key}/{name}" if key else name


def source_key(location: str) -> str:
    return location.removesuffix(".py").removesuffix("/__init__")


class ModuleIndex:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.natives = frozenset(environment.files)
        # A package wins over an extension module, and that over a source file.
        packages = {source_key(at): at for at in environment.sources if at.endswith("/__init__.py")}
        self.extensions: dict[str, str] = {}
        for location in sorted(self.natives, key=len):
            if match := _EXTENSION.fullmatch(location):
                key = ((match[1] or "") + match[2]).removesuffix("/__init__")
                if key not in packages:
                    self.extensions[key] = location
        self.sources = {
            key: location
            for location in environment.sources
            if (key := source_key(location)) not in self.extensions
        } | packages
        self.folders = {""}
        for location in (*environment.sources, *self.natives):
            while (location := parent_of(location)) not in self.folders:
                self.folders.add(location)

    def __contains__(self, key: str) -> bool:
        return key in self.sources or key in self.extensions or key in self.folders

    def text(self, key: str) -> bytes:
        return self.environment.sources[self.sources[key]]()

    def is_package(self, key: str) -> bool:
        """Whether it is a regular package, as opposed to a module or a namespace."""
        return "/__init__." in (self.sources.get(key) or self.extensions.get(key, ""))

    def lineage(self, key: str) -> list[str]:
        """The keys that importing `key` runs, parents first."""
        parts = key.split("/")
        first = len(parts)
        while first and parts[first - 1].isidentifier():
            first -= 1
        return ["/".join(parts[: end + 1]) for end in range(first, len(parts))]

    def name(self, key: str) -> str:
        return ".".join(part.rpartition("/")[2] for part in self.lineage(key))

    def find(self, name: str, importer: str = "") -> str | None:
        """The key of an absolute import, if its top-level package is among the inputs.

        The module itself may still be missing.
        """
        top, path = name.partition(".")[0], name.replace(".", "/")
        if top and top in self:
            return path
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

    def top_level(self) -> list[str]:
        """The outermost regular packages and modules."""
        return sorted(
            key
            for key in (*self.sources, *self.extensions)
            if (lineage := self.lineage(key))
            and not any(map(self.is_package, lineage[:-1]))
            and (self.is_package(key) or len(lineage) == 1)
        )

    def natives_at(self, path: str) -> list[str]:
        """The locations of the ELF files that `path` may name."""
        folder, _, name = path.rpartition("/")
        if WILDCARD not in path:
            location = _location(path)
            return [location] if location in self.natives else []
        name = name if folder else name.removeprefix(WILDCARD)
        if not name.replace(WILDCARD, "").replace(".so", "").removeprefix("lib"):
            return []  # too little is known to tell one library from another
        found = self._named(name.replace(WILDCARD, "*"))
        tail = folder.rpartition(WILDCARD)[2].strip("/")
        return [at for at in found if parent_of(at).endswith(tail)] or found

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
    return posixpath.relpath(path, SITE) if path.startswith("/") else "/"
