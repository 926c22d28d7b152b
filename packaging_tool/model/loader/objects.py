"""A file in a process, and what became of its needs."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging_tool.base.evidence import Doubt
from packaging_tool.elf.file import Fault
from packaging_tool.inputs.model import Binary

from .binding import Bindings


class Shadowed(NamedTuple):
    """A `DT_NEEDED` name that an earlier file already answered to."""

    name: str
    used: Binary
    wanted: Binary


@dataclass(eq=False)
class Needs:
    """What the search made of one file's dependencies."""

    found: dict[str, Binary] = field(default_factory=dict)
    filtees: list[Binary] = field(default_factory=list)  # searched before the file itself
    missing: list[str] = field(default_factory=list)
    shadowed: list[Shadowed] = field(default_factory=list)

    @property
    def files(self) -> tuple[Binary, ...]:
        return tuple(dict.fromkeys(self.found.values()))


@dataclass(eq=False)
class LoadedObject:
    """A file in a process."""

    file: Binary
    bindings: Bindings
    needs: Needs
    root: Binary  # whose `dlopen`, or start, brought it in
    scope: list[Binary]  # the order in which its references are looked up
    is_lazy: bool  # its calls are bound when they are first made
    stand_ins: Sequence[Shadowed] = ()  # among all that the same load needs
    failures: list["Failure"] = field(default_factory=list)


class Refusal(enum.Enum):
    """The ways in which a load fails, in the order in which the loader meets them."""

    UNLOADABLE = enum.auto()
    MISSING = enum.auto()
    STACK = enum.auto()
    VERSION = enum.auto()
    SYMBOL = enum.auto()
    STATIC_TLS = enum.auto()
    ENTRY_POINT = enum.auto()  # it is Python that refuses
    OLD_ABI = enum.auto()  # it is a package whose C API the file uses


class Failure(NamedTuple):
    """One reason why a load fails."""

    refusal: Refusal
    file: Binary
    names: tuple[str, ...] = ()  # of the library, versions or symbols that are wanted
    others: tuple[Binary, ...] = ()  # the library that lacks them, or those that took the room
    message: str = ""  # the loader's own
    only_if: Doubt | None = None  # if the load may work after all
    where: str = ""  # as in "before glibc 2.36", if other systems load it
    fault: Fault | None = None  # if it is the file itself that is refused
