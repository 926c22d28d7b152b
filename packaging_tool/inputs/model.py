"""What every kind of input is turned into."""

import enum
import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import canonicalize_name

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.elf.file import ElfFile
from packaging_tool.elf.header import MalformedElfError
from packaging_tool.elf.symbols import Symbols

from .metadata import Distribution, is_metadata
from .targets import Target

# Where wheels are taken to be installed. No real path is looked up under it.
PREFIX = "/<site>"
SITE = f"{PREFIX}/lib/python/site-packages"
_VERSIONED_FOLDER = re.compile(rf"^{PREFIX}/lib(?:64)?/python[\d.]*t?(?=/)")
LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much


class Role(enum.Enum):
    """Why a file is in the audit."""

    MAIN = enum.auto()
    NEIGHBOUR = enum.auto()  # shares the process, but is not itself judged
    MACHINE = enum.auto()  # a dependency found on this machine
    SYSTEM = enum.auto()  # a library of every manylinux system


class Source:
    """A file that Python runs. Its text is read again when it is needed, unless it is `held`."""

    def __init__(self, size: int, load: Callable[[], bytes], held: bytes | None = None) -> None:
        self.size, self._load, self._held = size, load, held

    @property
    def is_too_large(self) -> bool:
        return self.size > limits.SOURCE_BYTES

    def read(self) -> bytes:
        if self.is_too_large:
            return b""
        return self._load() if self._held is None else self._held


class Unread(NamedTuple):
    """Something among the inputs that was left out."""

    name: str
    problem: str  # a sentence, of which `name` is the subject
    fix: str = "none needed"
    may_hide_an_error: bool = False


@dataclass(eq=False)
class Input:
    """A wheel, a folder, or the loose files together."""

    label: str
    role: Role = Role.MAIN
    wheel: Path | None = None
    fetched_for: set[Target] = field(default_factory=set)  # if it was asked for by name
    import_root: Path | None = None  # of a folder: what its locations are relative to
    distribution: str = ""
    version: str = ""
    tags: frozenset[Tag] = frozenset()
    is_the_systems: bool = False  # judged, but not the user's to build
    found_in: "Input | None" = None  # the folder that held this wheel, beside ELF files
    binaries: list["Binary"] = field(default_factory=list)
    # Files that are named like libraries, or are ELF, and that cannot be read as such.
    rejects: list["Binary"] = field(default_factory=list)
    distributions: dict[str, Distribution] = field(default_factory=dict)
    interpreter: Path | None = None  # of the environment that a folder is
    aliases: dict[str, "Binary"] = field(default_factory=dict)  # symbolic links, by location
    sources: dict[str, Source] = field(default_factory=dict)  # Python, by location
    others: list[str] = field(default_factory=list)  # the locations of its other files
    owners: dict[str, str] = field(default_factory=dict)  # distributions, by location
    unread: list[Unread] = field(default_factory=list)

    def add_text(self, location: str, source: Source) -> None:
        """Adds a file for which `is_text` holds."""
        if is_python(location):
            self.sources[location] = source
            return
        *above, folder, file = location.split("/")
        if self.wheel and above:
            return  # of a package that the wheel vendors
        name, _, version = folder.removesuffix(".dist-info").partition("-")
        name = self.distribution if self.wheel else canonicalize_name(name)
        self.distributions.setdefault(name, Distribution(name, version)).files[file] = source.read()

    def add_elf(self, file: "Binary") -> None:
        (self.binaries if file.elf.contents else self.rejects).append(file)

    def sort_files(self) -> None:
        """The order in which they were read must not reach a report."""
        for files in self.binaries, self.rejects:
            files.sort(key=lambda binary: binary.name)


@dataclass(eq=False)
class Binary:
    """An ELF file, and where it comes from."""

    name: str  # as reports show it
    location: str  # where it is installed, relative to `SITE`
    elf: ElfFile
    source: Input
    distribution: str
    path: Path | None = None  # on this machine; None for a wheel's member
    release: str = ""  # the distribution and version that it came with, as reports show them
    inode: tuple[int, int] | None = None  # with its device, if the file has other hard links

    def __repr__(self) -> str:
        return self.name

    @property
    def symbols(self) -> Symbols:
        return self.elf.symbols

    @property
    def role(self) -> Role:
        return self.source.role

    @property
    def is_given(self) -> bool:
        return self.role in (Role.MAIN, Role.NEIGHBOUR)

    @property
    def is_unowned(self) -> bool:
        return self.distribution.startswith("<")

    @property
    def file_name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def module_name(self) -> str:
        stem = self.file_name.partition(".")[0]
        return self.location.rpartition("/")[0].rpartition("/")[2] if stem == "__init__" else stem

    @functools.cached_property
    def entry_points(self) -> list[str]:
        """The functions through which Python imports the file; none for a plain library."""
        stem = self.module_name
        suffix = f"_{stem}" if stem.isascii() else f"U_{stem.encode('punycode').decode()}"
        names = [prefix + suffix.replace("-", "_") for prefix in ("PyInit", "PyModExport")]
        names.append(f"_cffi_pypyinit_{stem}")
        names += [f"init{stem}"] if "Py_InitModule4_64" in self.symbols.imports else []  # Python 2
        return [name for name in names if name in self.symbols.exports]


def location_of(path: str) -> str:
    """Where an absolute path in the modelled installation lies, as `Binary.location` has it."""
    path = _VERSIONED_FOLDER.sub(posixpath.dirname(SITE), posixpath.normpath(path))
    if path == SITE or path.startswith(f"{SITE}/"):
        return path[len(SITE) + 1 :]
    return posixpath.join("../../..", posixpath.relpath(path, PREFIX))


def is_python(name: str) -> bool:
    """Whether Python would run a file that is installed there."""
    if name.endswith(".pth"):  # elsewhere it is likelier a model's weights
        return "/" not in name or name.rpartition("/")[0].endswith("-packages")
    return name.endswith(".py") or (name.endswith(".pyc") and "__pycache__/" not in name)


def is_text(location: str) -> bool:
    """Whether a file is Python or a distribution's metadata. Any other may be ELF."""
    return is_python(location) or is_metadata(location)


def real_path(path: Path) -> Path:
    """The path without links. Unlike `Path.resolve`, this never raises for a loop of them."""
    return Path(os.path.realpath(path))


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turn a failure to read `label` into an error that names it."""
    try:
        yield
    except MalformedElfError as error:
        raise InputError(f"{label}: corrupt ELF file: {error}") from error
    except OSError as error:
        raise InputError(f"{label}: {error.strerror or error}") from error
