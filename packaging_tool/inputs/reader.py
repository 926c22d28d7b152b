"""Open the paths that the user gave, on all cores."""

import os
import tempfile
import threading
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from ..elf.image import release_mappings
from ..errors import InputError
from .folder import read_folder, read_loose
from .model import LIBRARY_NAME, Binary, Input, Progress, Role, reading
from .wheel import open_wheel, read_member

_MOST_WORKERS = 4  # parsing holds the interpreter lock, so more gain nothing
_BUFFER = 1 << 16

Paths = Iterable[str | os.PathLike[str]]
_Member = tuple[Input, zipfile.ZipInfo]


@contextmanager
def open_inputs(
    paths: Paths,
    neighbours: Paths = (),
    progress: Progress | None = None,
    whole: bool = False,
    meanwhile: Callable[[Binary], object] | None = None,
) -> Iterator[list[Input]]:
    """Read the inputs. `whole` also inflates what the loader never maps, such as `.symtab`.

    `meanwhile` is given finished files for as long as the last member is still being inflated.
    """
    with tempfile.TemporaryDirectory(prefix="packaging-tool-") as scratch:
        try:
            inputs: list[Input] = []
            members: list[_Member] = []
            seen: set[Path] = set()
            for role, given in ((Role.MAIN, paths), (Role.NEIGHBOUR, neighbours)):
                for item, its_members in _open_all(list(map(Path, given)), role, seen):
                    inputs.append(item)
                    members += [(item, member) for member in its_members]
            if not any(item.role is Role.MAIN for item in inputs):
                raise InputError("no wheel, folder or library was given")
            with _reading_members(members, Path(scratch), progress, whole) as is_busy:
                finished = [file for item in inputs if item.wheel for file in item.binaries]
                for file in sorted(finished, key=lambda file: -file.elf.size):
                    if meanwhile and is_busy():
                        with reading(f"{file.source.label}: {file.name}"):
                            meanwhile(file)
            for item in inputs:
                item.binaries.sort(key=lambda binary: binary.name)
            yield inputs
        finally:
            release_mappings()


def _open_all(
    paths: list[Path], role: Role, seen: set[Path]
) -> Iterator[tuple[Input, list[zipfile.ZipInfo]]]:
    loose = []
    for path in paths:
        with reading(str(path)):
            path.stat()
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        if path.is_dir():
            folder = read_folder(path, role)
            wheels = [] if folder.binaries else sorted(path.glob("*.whl"))
            yield from _open_all(wheels, role, seen) if wheels else [(folder, [])]
        elif not path.is_file():
            raise InputError(f"{path}: not a regular file")
        elif not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        elif path.suffix.lower() in (".whl", ".zip"):
            yield open_wheel(path, role)
        else:
            loose.append(path)
    if loose:
        files = read_loose(loose, role)
        # `dist/*` may bring an sdist along, but one alone is a mistake.
        if not files.binaries and len(loose) == len(paths) and not any(map(_is_built, loose)):
            raise InputError(f"{loose[0]}: not a wheel, a folder or an ELF file")
        yield files, []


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
    done = 0
    failures: list[BaseException] = []

    def work(take: Callable[[], _Member]) -> None:
        nonlocal done
        files: dict[Input, BinaryIO] = {}
        try:
            with ExitStack() as stack:
                for wheel, member in _drain(take):
                    if wheel not in files:
                        files[wheel] = stack.enter_context(open(wheel.label, "rb", _BUFFER))
                    read_member(wheel, files[wheel], member, scratch, whole)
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
    work(pending.popleft)
    try:
        yield lambda: not failures and any(helper.is_alive() for helper in helpers)
    finally:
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
