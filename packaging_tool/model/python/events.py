"""What running one module does to the loader. Recorded once, replayed in any order."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import library_stem
from packaging_tool.base.steps import Mode


class Certainty(enum.IntEnum):
    """How sure it is that something happens."""

    SURE = 0
    MAYBE = 1  # the inputs do not decide it
    UNLIKELY = 2  # only if an environment variable is set


class Reason(enum.Enum):
    """Why something is uncertain."""

    CONDITION = enum.auto()
    VARIABLE = enum.auto()
    NOT_FOLLOWED = enum.auto()
    NOT_READ = enum.auto()
    UNKNOWN_TARGET = enum.auto()
    UNKNOWN_MODE = enum.auto()
    NO_LOADER = enum.auto()
    BLOCKED = enum.auto()


_CONDITIONS = {
    Reason.CONDITION: "the code at {site} takes that branch, which the inputs do not decide",
    Reason.VARIABLE: "the environment variable {variable} is set, which {site} asks for",
    Reason.NOT_FOLLOWED: "something calls the code at {site}",
    Reason.NOT_READ: "{site} loads it in this way; its code could not be followed",
    Reason.UNKNOWN_TARGET: "this is what {site} loads; the name there cannot be worked out",
    Reason.UNKNOWN_MODE: "the mode at {site} is RTLD_GLOBAL; it cannot be worked out",
    Reason.NO_LOADER: "something loads {site}; no Python code in the inputs is seen to. If "
    "native code does, `packaging-tool run` shows it, and `--load` states it",
    Reason.BLOCKED: "the load that fails on the way to {site} is mended",
}


class Uncertainty(NamedTuple):
    """One thing that must hold for an event to happen, and that the inputs do not settle."""

    reason: Reason
    site: str  # `file:line`, or a file
    variable: str = ""  # of the environment, if it hangs on one
    condition: str = ""  # uncertainties with one condition hold together

    @property
    def certainty(self) -> Certainty:
        return Certainty.UNLIKELY if self.variable else Certainty.MAYBE

    @property
    def identity(self) -> str:
        return self.condition or f"{self.reason} {self.site}"

    def as_a_doubt(self) -> Doubt:
        condition = _CONDITIONS[self.reason].format(site=self.site, variable=self.variable)
        line = self.site if self.site.rpartition(":")[2].isdecimal() else ""
        return Doubt(condition, line, is_remote=self.certainty is Certainty.UNLIKELY)


Conditions = tuple[Uncertainty, ...]


def least_likely(uncertainties: Iterable[Uncertainty | None]) -> Uncertainty | None:
    return max(filter(None, uncertainties), key=lambda doubt: doubt.certainty, default=None)


def certainty_of(uncertainty: Uncertainty | None) -> Certainty:
    return uncertainty.certainty if uncertainty else Certainty.SURE


OPAQUE = "?"

REFUSED_IMPORT = "<refused>"  # the loader's ImportError, which is no ModuleNotFoundError


class Flags(NamedTuple):
    """`dlopen` flags: `base & keep | add`.

    `base` is empty for 0, `OPAQUE`, or the token of a `SaveFlags`.
    """

    base: str = ""
    keep: int = -1
    add: int = 0


class FlagChoice(NamedTuple):
    """The values that a mode may have."""

    usual: tuple[Flags, ...]
    unusual: tuple[Flags, ...] = ()  # only if `variable` is set
    variable: str = ""


ANY_FLAGS = FlagChoice((Flags(OPAQUE),))


class SaveFlags(NamedTuple):
    """A call of `sys.getdlopenflags`."""

    token: str
    site: str
    conditions: Conditions


class SetFlags(NamedTuple):
    """A call of `sys.setdlopenflags`."""

    flags: FlagChoice
    site: str
    conditions: Conditions


class ImportModule(NamedTuple):
    """An import of one of the inputs' modules."""

    key: str
    site: str
    conditions: Conditions
    is_caught: bool = False  # the code goes on if it fails


class ImportUnknown(NamedTuple):
    """An import whose name is not known: it stands for any module that fits a glob of keys."""

    pattern: str
    site: str
    conditions: Conditions
    has_a_prefix: bool = False  # the source spells out how the name begins


class ImportOutside(NamedTuple):
    """An import of a package that is neither among the inputs nor in the standard library."""

    name: str
    site: str
    conditions: Conditions


class OpenLibrary(NamedTuple):
    """A `dlopen`, by ctypes or the like."""

    target: str  # a location in the installation, or a bare name for the loader to search for
    by_name: bool
    flags: FlagChoice
    site: str
    conditions: Conditions
    is_caught: bool = False


class OpenUnknown(NamedTuple):
    """A `dlopen` whose file is not known: it stands for each of a package's own libraries."""

    package: str
    flags: FlagChoice
    site: str
    conditions: Conditions


_Imports = ImportModule | ImportUnknown | ImportOutside
Event = SaveFlags | SetFlags | OpenLibrary | OpenUnknown | _Imports


OUTSIDE = "<system>/"


def outside_key(name: str) -> str:
    """Stands for a system library under any of its names, as a key stands for a module."""
    return OUTSIDE + library_stem(name)


def chooses_a_mode(event: Event) -> bool:
    """Whether it may load anything in another mode than the default."""
    if not isinstance(event, SetFlags | OpenLibrary | OpenUnknown):
        return False
    options = (*event.flags.usual, *event.flags.unusual)
    return any(flags.base or flags.add & (Mode.GLOBAL | Mode.DEEPBIND) for flags in options)


class Gap(NamedTuple):
    """Source that was not read or not followed to its end."""

    location: str
    problem: str  # a sentence, of which `location` is the subject
    may_load_globally: bool
