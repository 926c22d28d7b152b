"""Write files whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import PackagingToolError


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yields a path to write for each of `paths`. They take their places only if all goes well."""
    partials = [path.with_name(f".{path.name}.{os.getpid()}.partial") for path in paths]
    try:
        yield partials
        for partial in partials:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        for partial, path in zip(partials, paths, strict=True):
            partial.replace(path)
    except OSError as error:
        where = paths[0] if len(paths) == 1 else paths[0].parent
        raise PackagingToolError(f"cannot write {where}: {error.strerror or error}") from error
    finally:
        for partial in partials:
            if partial.exists():
                partial.unlink()
