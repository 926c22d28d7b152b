"""The interpreters and machines that wheels are installed for."""

from typing import NamedTuple


class Python(NamedTuple):
    """One interpreter that wheels may be installed for."""

    implementation: str
    version: tuple[int, int]
    abi: str

    @property
    def tag(self) -> str:
        """As in `cp313t`."""
        is_free_threaded = self.implementation == "cp" and self.abi.endswith("t")
        return f"{self.implementation}{self.version[0]}{self.version[1]}" + "t" * is_free_threaded


class Platform(NamedTuple):
    """A kind of machine."""

    machine: str
    c_library: str = ""  # empty where the tag does not tell


class Target(NamedTuple):
    """One Python on one kind of machine."""

    python: Python
    platform: Platform
    glibc: str = ""  # as in `2_28`; empty for the newest

    def __str__(self) -> str:
        return " ".join(filter(None, (self.python.tag, "on", *self.platform)))

    def is_for(self, python: Python, platform: Platform) -> bool:
        return python == self.python and platform in (
            self.platform,
            Platform(self.platform.machine),
        )
