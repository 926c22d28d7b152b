"""The system that files are judged on: what a tag promises, this machine, or another root."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.file_names import library_stem

from .roots.loader import Loader
from .roots.root import THIS_MACHINE, Root

Version = tuple[int, ...]
_ANY_LATER: Version = (1 << 30,)


@dataclass(frozen=True, kw_only=True)
class Files:
    """Where a known system has its libraries."""

    root: Root
    loader: Loader
    library_path: tuple[str, ...]  # as LD_LIBRARY_PATH has it

    @functools.cached_property
    def library_stems(self) -> set[str]:
        listed = (self.root.names_in(folder) for folder in self.library_path if folder[0] == "/")
        return set(map(library_stem, self.loader.library_names.union(*listed)))


@dataclass(frozen=True, kw_only=True)
class System:
    """Everything outside the inputs that a verdict depends on."""

    label: str
    # The range of its C library's version. A tag has no end, and a plain `linux` tag no start.
    oldest: Version | None = None
    newest: Version = _ANY_LATER
    files: Files | None = None  # None if it stands for all the systems that a tag promises
    is_stated: bool = False  # the user has named it, as the place where the inputs will run
    interpreter: Path | None = None

    @property
    def is_known(self) -> bool:
        return self.files is not None

    def may_be_before(self, version: Version) -> bool:
        return self.oldest is not None and self.oldest < version

    def may_be_from(self, version: Version) -> bool:
        return self.newest >= version

    @property
    def release(self) -> dict[str, str]:
        """What its `os-release` says."""
        if not self.files:
            return {}
        text = self.files.root.read("/etc/os-release") or self.files.root.read(
            "/usr/lib/os-release"
        )
        return dict(
            re.findall(r"""(?m)^(\w+)=["']?(.*?)["']?\s*$""", text.decode(errors="replace"))
        )


def system_in(
    root: Root, label: str, library_path: str, interpreter: Path | None, is_stated: bool
) -> System:
    loader = Loader(root, interpreter)
    folders = tuple(filter(None, library_path.split(":")))
    return System(
        label=label,
        oldest=loader.version,
        newest=loader.version or _ANY_LATER,
        files=Files(root=root, loader=loader, library_path=folders),
        is_stated=is_stated,
        interpreter=interpreter,
    )


def this_machine() -> System:
    return _this_machine(os.environ.get("LD_LIBRARY_PATH", ""))


@functools.cache
def _this_machine(library_path: str) -> System:
    return system_in(THIS_MACHINE, "this machine", library_path, None, is_stated=False)
