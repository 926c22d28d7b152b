"""Open the paths that the user gave."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging_tool.base.errors import InputError
from packaging_tool.base.scratch import private_folder
from packaging_tool.elf.header import MalformedElfError
from packaging_tool.elf.image import release_mappings

from .bundles import read_bundle
from .folder import read_folder, read_loose
from .inflating import Member, read_members
from .model import LIBRARY_NAME, Input, Progress, Role, Unread, reading, real_path
from .prefixes import folders_of_interpreter
from .wheel import extract, list_members, open_wheel

Paths = Iterable[str | os.PathLike[str]]
_Opened = tuple[Input, list[zipfile.ZipInfo]]

_HINTS = {
    **dict.fromkeys(("oci-layout", "manifest.json"), "for an image, use `--system {folder}`"),
    **dict.fromkeys(
        ("pylock.toml", "uv.lock", "poetry.lock", "requirements.txt"),
        "for the packages that it lists, use `-r {file}`",
    ),
    "pyproject.toml": "build its wheel first, or for its dependencies use `-r {file}`",
    **dict.fromkeys(("CMakeCache.txt", "build.ninja", "CMakeLists.txt"), "build it first"),
}


@contextmanager
def open_inputs(
    paths: Paths,
    neighbours: Paths = (),
    progress: Progress | None = None,
    whole: bool = False,
) -> Iterator[list[Input]]:
    """Read the inputs. `whole` also inflates what the loader never maps, such as `.symtab`."""
    inputs: list[Input] = []
    with private_folder() as scratch, naming_corrupt_files(inputs):
        try:
            members: list[Member] = []
            opener = _Opener(scratch)
            for role, given in ((Role.MAIN, paths), (Role.NEIGHBOUR, neighbours)):
                for item, its_members in opener.open_all(list(map(Path, given)), role):
                    inputs.append(item)
                    members += [(item, member) for member in its_members]
            read_members(members, scratch, progress, whole)
            for item in inputs:
                item.sort_files()
            yield inputs
        finally:
            release_mappings()


@contextmanager
def naming_corrupt_files(inputs: list[Input]) -> Iterator[None]:
    """Most of a file is read only when a rule asks, far from where its name is known."""
    try:
        yield
    except MalformedElfError as error:
        name = str(error.path or ", ".join(item.label for item in inputs))
        for file in (file for item in inputs for file in item.binaries):
            if file.elf.contents and file.elf.contents.image.path == error.path:
                name = f"{file.source.label}: {file.name}"
        raise InputError(f"{name}: corrupt ELF file: {error}") from error


class _Opener:
    """Turns paths into inputs, each at most once."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._seen: set[Path] = set()

    def open_all(self, paths: list[Path], role: Role) -> Iterator[_Opened]:
        loose = []
        for path in paths:
            with reading(str(path)):
                size = path.stat().st_size
            if folders := folders_of_interpreter(path):
                yield from self.open_all(folders, role)
                continue
            if real_path(path) in self._seen:
                continue
            self._seen.add(real_path(path))
            if path.is_dir():
                yield from self._open_folder(path, role)
            elif not path.is_file():
                raise InputError(f"{path}: not a regular file")
            elif not size:
                raise InputError(f"{path}: the file is empty")
            elif path.suffix.lower() == ".zip":
                yield from self._open_zip(path, role)
            elif path.suffix.lower() == ".whl":
                yield open_wheel(path, str(path), role)
            else:
                loose.append(path)
        if loose:
            files = read_loose(loose, role)
            # `dist/*` may bring an sdist along, but one alone is a mistake.
            if not files.binaries and len(loose) == len(paths) and not any(map(_is_built, loose)):
                raise InputError(f"{loose[0]}: not a wheel, a folder or an ELF file")
            yield files, []

    def _open_folder(self, path: Path, role: Role) -> Iterator[_Opened]:
        folder, archives = read_folder(path, role)
        opened: list[_Opened] = []
        for archive in archives:
            is_meant = archive.parent == path and archive.suffix == ".whl" and not folder.binaries
            try:
                if archive.suffix == ".whl" or _wheels_in(archive):
                    opened += self.open_all([archive], role)
            except InputError:
                if is_meant:
                    raise
                problem = "cannot be opened as a zip file, so it is left out"
                fix = "pass it by itself to see why"
                folder.unread.append(Unread(str(archive), problem, fix, archive.suffix == ".whl"))
        has_something = folder.binaries or folder.rejects or folder.distributions or folder.unread
        if role is Role.MAIN and not opened and not has_something:
            raise InputError(f"{path}: holds no wheel, distribution or ELF file{_hint(path)}")
        if has_something or not opened:
            yield folder, []
        for item, members in opened:
            item.found_in = folder if folder.binaries else None
            yield item, members

    def _open_zip(self, path: Path, role: Role) -> Iterator[_Opened]:
        members = list_members(path, str(path))
        wheels = [member for member in members if member.filename.endswith(".whl")]
        for member in wheels:
            folder = self._scratch / f"zip-{len(self._seen)}-{member.header_offset}"
            folder.mkdir()
            extract(path, member, copy := folder / member.filename.rpartition("/")[2])
            yield open_wheel(copy, f"{path}/{member.filename}", role)
        if others := [member for member in members if not member.filename.endswith(".whl")]:
            yield read_bundle(path, others, role, self._scratch / f"bundle-{len(self._seen)}"), []


def _wheels_in(path: Path) -> bool:
    return any(member.filename.endswith(".whl") for member in list_members(path, str(path)))


def _is_built(path: Path) -> bool:
    others = (".o", ".a", ".debug", ".dylib", ".dll", ".pyd", ".cubin", ".hsaco")
    return bool(LIBRARY_NAME.search(path.name)) or path.suffix in others


def _hint(folder: Path) -> str:
    """What was probably meant, by the folder's files."""
    for name, hint in _HINTS.items():
        if (folder / name).exists():
            return "; " + hint.format(folder=folder, file=folder / name)
    return ""
