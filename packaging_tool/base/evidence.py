"""What is known of a problem besides its files. None of it says how bad the problem is."""

import enum
from dataclasses import dataclass


class Blame(enum.IntEnum):
    """Whether a finding is why a recorded process failed."""

    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2


@dataclass(frozen=True)
class Doubt:
    """A condition on which a finding rests, and that the inputs do not settle."""

    condition: str  # it completes the words "only if"
    site: str = ""  # `file:line`, if the condition stands in Python source
    is_remote: bool = False  # as a rule it does not hold


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """What happened when a finding's load order was really run."""

    status: str  # "confirmed", "not-reproduced" or "not-runnable"
    detail: str


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How a copy of a library got into a file, by the build tree."""

    file: str
    chain: tuple[str, ...]  # from the file to the library's archive
    location: str = ""  # `CMakeLists.txt:11`, where the build tree tells
