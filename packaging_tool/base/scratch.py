"""Temporary files that are removed however the process ends, short of SIGKILL."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_paths: set[Path] = set()


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Whatever is made at `path` is removed. It is known before it exists, so `sweep` finds it."""
    _paths.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _paths.discard(path)


@contextmanager
def private_folder() -> Iterator[Path]:
    name = f"packaging-tool-{os.urandom(8).hex()}"
    with temporary(Path(os.path.abspath(tempfile.gettempdir()), name)) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def sweep() -> None:
    """For a signal, which may come at any moment, even while a folder is being removed."""
    for path in list(_paths):
        _remove(path)


def _remove(path: Path) -> None:
    for _ in range(10):  # a thread may still be adding a file
        if os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
