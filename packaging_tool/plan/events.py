"""What running one module does to the loader. Recorded once, replayed in any order."""

import enum
from typing import NamedTuple


class Certainty(enum.IntEnum):
    SURE = 0
    MAYBE = 1  # under a condition that cannot be worked out
    UNLIKELY = 2  # only if an environment variable is set


class Flags(NamedTuple):
    """`dlopen` flags: `base & keep | add`.

    `base` is None for 0, `OPAQUE`, or the `SaveFlags` whose `sys.getdlopenflags()` it is.
    """

    base: object
    keep: int = -1
    add: int = 0


OPAQUE = object()


class FlagChoice(NamedTuple):
    options: tuple[Flags, ...]
    settled: bool  # the first option holds unless an environment variable is set


class SaveFlags:
    """Identifies one call of `sys.getdlopenflags`."""


class SetFlags(NamedTuple):
    flags: FlagChoice
    site: str
    certainty: Certainty


class ImportModule(NamedTuple):
    key: str
    site: str
    certainty: Certainty


class OpenLibrary(NamedTuple):
    target: str  # an input's location, or a bare name for the loader to search for
    by_name: bool
    flags: FlagChoice
    site: str
    certainty: Certainty


Event = SaveFlags | SetFlags | ImportModule | OpenLibrary
