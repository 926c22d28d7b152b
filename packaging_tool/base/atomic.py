"""Write files whole or not at all."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .errors import PackagingToolError
from .scratch import temporary


def check_replaceable(path: Path) -> Path:
    """The file that writing to `path` would replace, which must be an ordinary one."""
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise PackagingToolError(f"cannot write {path}: {os.strerror(errno.ELOOP)}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise PackagingToolError(f"cannot write {path}: it is not a regular file")
    if not os.path.isdir(real.parent):
        raise PackagingToolError(f"cannot write {path}: its folder does not exist")
    return real


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yields a path to write for each of `paths`. They take their places only if all goes well."""
    targets = list(map(check_replaceable, paths))
    names = (path.with_name(f".{path.name[:200]}.{os.getpid()}.partial") for path in targets)
    with ExitStack() as stack:
        partials = [stack.enter_context(temporary(name)) for name in names]
        try:
            yield partials
            for partial in partials:
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
            for partial, target in zip(partials, targets, strict=True):
                partial.replace(target)
        except OSError as error:
            where = paths[0] if len(paths) == 1 else paths[0].parent
            raise PackagingToolError(f"cannot write {where}: {error.strerror or error}") from error


def write_text(path: Path, text: str) -> None:
    with replacing([path]) as (partial,):
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
