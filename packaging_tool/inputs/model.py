"""What every kind of input is turned into."""

import enum
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..elf.file import ElfFile
from ..elf.header import MalformedElfError
from ..elf.symbols import Symbols
from ..errors import InputError

# Where wheels are taken to be installed. No real path is looked up under it.
SITE = "/<site>/lib/python/site-packages"
LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
MOST_FILE_BYTES = 16 << 30
MOST_SOURCE_BYTES = 64 << 20

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much


class Role(enum.Enum):
    MAIN = enum.auto()
    NEIGHBOUR = enum.auto()  # shares the process, but is not itself judged
    MACHINE = enum.auto()  # a dependency found on this machine
    SYSTEM = enum.auto()  # a library of every manylinux system, known from data


@dataclass(eq=False)
class Input:
    """A wheel, a folder, or the loose files together."""

    label: str
    role: Role = Role.MAIN
    wheel: Path | None = None
    import_root: Path | None = None  # of a folder: what its locations are relative to
    distribution: str = ""
    tags: frozenset[tuple[str, str, str]] = frozenset()  # (python, abi, platform)
    binaries: list["Binary"] = field(default_factory=list)
    aliases: dict[str, "Binary"] = field(default_factory=dict)  # symbolic links, by location
    sources: dict[str, Callable[[], bytes]] = field(default_factory=dict)  # Python, by location
    owners: dict[str, str] = field(default_factory=dict)  # distributions, by location


@dataclass(frozen=True, eq=False, repr=False)
class Binary:
    name: str  # as reports show it
    location: str  # where it is installed, relative to `SITE`
    elf: ElfFile
    source: Input
    distribution: str
    path: Path | None = None  # on this machine; None for a wheel's member

    def __repr__(self) -> str:
        return f"<{self.name}>"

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
    def file_name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def entry_points(self) -> list[str]:
        """The functions through which Python imports the file; none for a plain library."""
        stem = self.file_name.partition(".")[0]
        if stem == "__init__":
            stem = self.location.rpartition("/")[0].rpartition("/")[2]
        names = [f"{prefix}_{stem}" for prefix in ("PyInit", "PyModExport")]
        return [name for name in names if name in self.symbols.exports]


def normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turn a failure to read `label` into an error that names it."""
    try:
        yield
    except MalformedElfError as error:
        raise InputError(f"{label}: corrupt ELF file: {error}") from error
    except OSError as error:
        raise InputError(f"{label}: {error.strerror or error}") from error
