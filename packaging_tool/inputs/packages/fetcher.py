"""Turn names and requirements files into inputs."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.tracing import span
from packaging_tool.inputs.model import Input, Progress, Role, Unread, reading
from packaging_tool.inputs.targets import Target

from .index import Index
from .installer import Installer, RefusedError
from .locks import copy_without, is_lock
from .unpacked import read_unpacked


@dataclass(frozen=True)
class Wanted:
    """What to resolve together."""

    specifiers: Sequence[str] = ()
    files: Sequence[Path] = ()
    constraints: Sequence[str] = ()
    excluded: Collection[str] = ()  # distributions that are there already, or cannot be had
    has_dependencies: bool = True


class Fetcher:
    """Reads each wheel once, however often it is resolved."""

    def __init__(self, index: Index, scratch: Path, progress: Progress | None = None) -> None:
        self._installer = Installer(index, scratch, progress)
        self._folders = (scratch / f"fetch-{number}" for number in itertools.count())
        self._read: dict[tuple[Path, Role], Input] = {}

    def fetch(self, wanted: Wanted, target: Target, role: Role) -> tuple[list[Input], list[str]]:
        """The inputs, and the distributions that were left out as they have no wheel."""
        left_out: set[str] = set()
        while True:
            try:
                found = self.fetch_all(wanted, target, role, left_out)
                break
            except RefusedError as error:
                if error.without_wheels <= left_out:
                    raise
                left_out |= error.without_wheels
        if wanted.files and not (found or left_out or wanted.excluded):
            raise InputError(f"{wanted.files[0]}: names no package for {target}")
        return found, sorted(left_out)

    def fetch_all(
        self, wanted: Wanted, target: Target, role: Role, left_out: Collection[str] = ()
    ) -> list[Input]:
        for file in wanted.files:
            with reading(str(file)):
                file.stat()
        if options := [text for text in wanted.specifiers if text.lstrip().startswith("-")]:
            raise InputError(f"{options[0]!r} is not a requirement")
        with span("fetch", target=str(target)):
            found = self._resolved(wanted, target, left_out)
            for lock in filter(is_lock, wanted.files):
                found += self._locked(lock, target, left_out)
        return [self._input(dist_info, target, role) for dist_info in dict.fromkeys(found)]

    def _resolved(self, wanted: Wanted, target: Target, left_out: Collection[str]) -> list[Path]:
        files = [f"--requirements={file}" for file in wanted.files if not is_lock(file)]
        if not files and not wanted.specifiers:
            return []
        folder, arguments = self._new_folder(), files
        for option, lines in (
            ("constraints", wanted.constraints),
            ("excludes", [*wanted.excluded, *left_out]),
        ):
            if lines:
                (folder / option).write_text("\n".join(lines), encoding="utf-8")
                arguments.append(f"--{option}={folder / option}")
        if not wanted.has_dependencies:
            arguments.append("--no-deps")
        return self._installer.install(target, [*arguments, "--", *wanted.specifiers], folder)

    def _locked(self, lock: Path, target: Target, left_out: Collection[str]) -> list[Path]:
        folder = self._new_folder()
        if left_out:
            lock = copy_without(lock, left_out, folder)
        return self._installer.install(target, [f"--requirements={lock}"], folder)

    def _new_folder(self) -> Path:
        folder = next(self._folders)
        folder.mkdir()
        return folder

    def _input(self, dist_info: Path, target: Target, role: Role) -> Input:
        if (dist_info, role) not in self._read:
            self._read[dist_info, role] = read_unpacked(dist_info, role, target)
        item = self._read[dist_info, role]
        item.fetched_for.add(target)
        return item


def holder_of_gaps() -> Input:
    """An input without files, whose `unread` lists what could not be fetched."""
    return Input("packages", Role.NEIGHBOUR, distribution="<packages>")


def without_a_wheel(name: str, target: Target) -> Unread:
    problem = (
        f"has no wheel for {target}, and is never built, so it and what only it requires "
        "are left out"
    )
    return Unread(name, problem, "build its wheel, and pass that too", may_hide_an_error=True)
