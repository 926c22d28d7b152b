"""The system that files are judged on: what a tag promises, or one that is known."""

import functools
import platform
from dataclasses import dataclass

Version = tuple[int, ...]
_ANY_LATER: Version = (1 << 30,)


@dataclass(frozen=True, kw_only=True)
class System:
    """Everything outside the inputs that a verdict depends on."""

    label: str
    # The range of its C library's version. A tag has no end, and a plain `linux` tag no start.
    oldest: Version | None = None
    newest: Version = _ANY_LATER
    is_known: bool = False  # whether it is one system, and not all that a tag promises

    def may_be_before(self, version: Version) -> bool:
        return self.oldest is not None and self.oldest < version

    def may_be_from(self, version: Version) -> bool:
        return self.newest >= version


@functools.cache
def this_machine() -> System:
    name, text = platform.libc_ver()
    if name != "glibc":
        return System(label="this machine", is_known=True)
    version = tuple(map(int, text.split(".")[:2]))
    return System(label="this machine", oldest=version, newest=version, is_known=True)
