"""Read the members of many wheels on all cores."""

import itertools
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .model import Input, Progress, is_python
from .wheel import add_binary, read_member

_USEFUL_THREADS = 4  # one thread parses all that they inflate, so more gain nothing
_LARGE = 1 << 16  # bytes; inflating so many hardly needs the interpreter lock
_HELD_SOURCE_BYTES = 60 << 20  # if there is more, it is inflated whenever it is needed

Member = tuple[Input, zipfile.ZipInfo]


def read_members(
    members: list[Member], scratch: Path, progress: Progress | None, whole: bool
) -> None:
    """Fills the wheels with their ELF files and their Python source."""
    source_bytes = sum(member.file_size for _, member in members if is_python(member.filename))
    holds = source_bytes <= _HELD_SOURCE_BYTES
    done, total = 0, sum(member.compress_size for _, member in members)

    def inflate(run: list[Member]) -> list[tuple[Input, zipfile.ZipInfo, Path | None]]:
        with open(str(run[0][0].wheel), "rb", _LARGE) as file:
            return [(*pair, read_member(*pair, file, scratch, whole, holds)) for pair in run]

    large = [pair for pair in members if pair[1].compress_size >= _LARGE]
    large.sort(key=lambda pair: -pair[1].compress_size)
    # Small members keep their order in the file, so that one read serves many.
    small = (pair for pair in members if pair[1].compress_size < _LARGE)
    runs = (list(run) for _, run in itertools.groupby(small, lambda pair: pair[0]))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _USEFUL_THREADS), "worker")
    try:
        futures = [pool.submit(inflate, [pair]) for pair in large]
        from_workers = (future.result() for future in as_completed(futures))
        for inflated in itertools.chain(map(inflate, runs), from_workers):
            for wheel, member, path in inflated:
                if path:
                    add_binary(wheel, member, path)
                if progress:
                    done += member.compress_size
                    progress("reading", done, total)
    finally:
        pool.shutdown(cancel_futures=True)
