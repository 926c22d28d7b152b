"""Open the paths that the user gave, on all cores."""

import os
import threading
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from ..elf.header import MalformedElfError
from ..elf.image import release_mappings
from ..errors import InputError
from ..scratch import private_folder
from .folder import read_folder, read_loose
from .model import LIBRARY_NAME, Input, Progress, Role, Unread, is_python, reading, real_path
from .prefixes import folders_of_interpreter
from .wheel import extract, list_members, open_wheel, read_member

_MOST_WORKERS = 4  # parsing holds the interpreter lock, so more gain nothing
_BUFFER = 1 << 16
_MOST_HELD_SOURCE = 60 << 20  # bytes; the rest is inflated whenever it is needed

Paths = Iterable[str | os.PathLike[str]]
_Member = tuple[Input, zipfile.ZipInfo]
_Opened = tuple[Input, list[zipfile.ZipInfo]]


@contextmanager
def open_inputs(
    paths: Paths,
    neighbours: Paths = (),
    progress: Progress | None = None,
    whole: bool = False,
    meanwhile: Callable[[list[Input]], Iterator[object]] | None = None,
) -> Iterator[list[Input]]:
    """Read the inputs. `whole` also inflates what the loader never maps, such as `.symtab`.

    The steps of `meanwhile` are taken for as long as the last member is still being inflated.
    """
    inputs: list[Input] = []
    with private_folder() as scratch, naming_corrupt_files(inputs):
        try:
            members: list[_Member] = []
            opener = _Opener(scratch)
            for role, given in ((Role.MAIN, paths), (Role.NEIGHBOUR, neighbours)):
                for item, its_members in opener.open_all(list(map(Path, given)), role):
                    inputs.append(item)
                    members += [(item, member) for member in its_members]
            if not any(item.role is Role.MAIN for item in inputs):
                raise InputError("no wheel, folder or library was given")
            with _reading_members(members, scratch, progress, whole) as is_busy:
                for _ in meanwhile(inputs) if meanwhile else ():
                    if not is_busy():
                        break
            for item in inputs:
                item.binaries.sort(key=lambda binary: binary.name)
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
                folder.unread.append(
                    Unread("corrupt-archive", str(archive), archive.suffix == ".whl")
                )
        if folder.binaries or folder.unread or not opened:
            yield folder, []
        for item, members in opened:
            item.found_in = folder if folder.binaries else None
            yield item, members

    def _open_zip(self, path: Path, role: Role) -> Iterator[_Opened]:
        archive, members = open_wheel(path, str(path), role)
        wheels = [member for member in members if member.filename.endswith(".whl")]
        for member in wheels:
            folder = self._scratch / f"zip-{len(self._seen)}-{member.header_offset}"
            folder.mkdir()
            extract(archive, member, copy := folder / member.filename.rpartition("/")[2])
            yield open_wheel(copy, f"{path}/{member.filename}", role)
        if len(wheels) < len(members):
            yield archive, [member for member in members if member not in wheels]


def _wheels_in(path: Path) -> bool:
    return any(member.filename.endswith(".whl") for member in list_members(path, str(path)))


def _is_built(path: Path) -> bool:
    others = (".o", ".a", ".debug", ".dylib", ".dll", ".pyd", ".cubin", ".hsaco")
    return bool(LIBRARY_NAME.search(path.name)) or path.suffix in others


@contextmanager
def _reading_members(
    members: list[_Member], scratch: Path, progress: Progress | None, whole: bool
) -> Iterator[Callable[[], bool]]:
    """Enters when no member is left to start, and leaves when all are read."""
    # Helpers start with the largest members, which hardly need the interpreter lock, and this
    # thread with the smallest, which need little else. Popping is atomic.
    # Small ones keep their order in the file, so that one read serves many.
    pending = deque(sorted(members, key=lambda pair: pair[1].compress_size // _BUFFER))
    total = sum(member.compress_size for _, member in members)
    sizes = (member.file_size for _, member in members if is_python(member.filename))
    holds = sum(sizes) <= _MOST_HELD_SOURCE
    done = 0
    failures: list[BaseException] = []

    def work(take: Callable[[], _Member]) -> None:
        nonlocal done
        files: dict[Input, BinaryIO] = {}
        try:
            with ExitStack() as stack:
                for wheel, member in _drain(take):
                    if wheel not in files:
                        files[wheel] = stack.enter_context(open(str(wheel.wheel), "rb", _BUFFER))
                    read_member(wheel, files[wheel], member, scratch, whole, holds)
                    done += member.compress_size
                    if progress:
                        progress("reading", done, total)
        except BaseException as error:
            pending.clear()
            failures.append(error)

    count = min(os.cpu_count() or 1, _MOST_WORKERS) if total > 1 << 20 else 1
    helpers = [
        threading.Thread(target=work, args=[pending.pop], name=f"worker {number}")
        for number in range(1, count)
    ]
    for helper in helpers:
        helper.start()
    try:
        work(pending.popleft)
        yield lambda: not failures and any(helper.is_alive() for helper in helpers)
    finally:
        pending.clear()
        for helper in helpers:
            helper.join()
    if failures:
        raise failures[0]


def _drain(take: Callable[[], _Member]) -> Iterator[_Member]:
    while True:
        try:
            yield take()
        except IndexError:
            return
