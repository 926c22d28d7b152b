"""A folder that stands for `/`."""

import os
from pathlib import Path

from packaging_tool.base import limits

KERNELS_FOLDERS = ("proc", "sys", "dev")  # at the top; they hold no files of the system's own
NOWHERE = Path(os.devnull)  # nothing lies below it, whatever a root holds


class Root:
    """Paths are this machine's, below `folder`. Links are followed as they would be inside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.is_this_machine = self.folder == self.folder.parent
        self._prefix = self.folder.as_posix().rstrip("/")

    def at(self, path: str) -> str:
        """Where an absolute path of the system lies, with its links not yet followed."""
        return self._prefix + path

    def name_of(self, path: str | Path) -> str:
        """The system's own name for a path below the folder."""
        return Path(path).as_posix().removeprefix(self._prefix) or "/"

    def holds(self, path: str | Path) -> bool:
        return self.is_this_machine or f"{path}/".startswith(f"{self._prefix}/")

    def real(self, path: str | Path) -> Path:
        """The path without links. For a loop of them, it is one that does not exist."""
        if self.is_this_machine:
            return Path(os.path.realpath(path))
        pending = str(path).removeprefix(self._prefix).split("/")[::-1]
        parts: list[str] = []
        hops = 0
        while pending:
            part = pending.pop()
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                place = "/".join([self._prefix, *parts, part])
                if not os.path.islink(place):
                    parts.append(part)
                    continue
                if (hops := hops + 1) > limits.LINK_HOPS:
                    return NOWHERE / "too many links"
                target = os.readlink(place)
                parts = [] if target.startswith("/") else parts
                pending += target.split("/")[::-1]
        return self.folder.joinpath(*parts)

    def file(self, path: str) -> Path | None:
        """The readable, regular file that an absolute path of the system names."""
        real = self.real(self.at(path))
        return real if os.path.isfile(real) and os.access(real, os.R_OK) else None

    def read(self, path: str) -> bytes:
        """A small file's content; nothing if it is not there."""
        if not (real := self.file(path)):
            return b""
        with real.open("rb") as file:
            return file.read(limits.SETTINGS_BYTES)

    def names_in(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.real(self.at(path))))
        except OSError:
            return []

    def is_the_kernels(self, real: Path) -> bool:
        return self.name_of(real).split("/")[1] in KERNELS_FOLDERS


THIS_MACHINE = Root(Path("/"))
