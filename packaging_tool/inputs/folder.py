"""Read folders and loose files, in place."""

import errno
import functools
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.base.tracing import span
from packaging_tool.elf.file import (
    Defect,
    ElfFile,
    Fault,
    in_place_of_a_library,
    read_elf,
    unreadable_elf,
)
from packaging_tool.elf.header import HEADER_BYTES, MAGIC, MalformedElfError

from .model import (
    LIBRARY_NAME,
    Binary,
    Input,
    Role,
    Source,
    Unread,
    is_python,
    is_text,
    reading,
    real_path,
)
from .owners import installed_files
from .prefixes import interpreter_of, site_packages_of
from .roots.root import THIS_MACHINE, Root

# Neither holds anything that is run: they are history, caches, objects and compiler probes.
_SKIPPED = (".git", "__pycache__", "CMakeFiles", "meson-private")

_Seen = dict[tuple[int, int], dict[Path, Binary]]  # by inode, and then by real path


def read_file(path: Path, label: str, size: int = 0) -> ElfFile | None:
    """The file's facts, or None if it is not loadable ELF. With a `size`, it may lack its tail."""
    with reading(label):
        with path.open("rb", buffering=0) as file:
            if file.read(len(MAGIC)) != MAGIC:
                return None
        size = size or path.stat().st_size
        if size > limits.FILE_BYTES:
            raise InputError(f"{label}: larger than the limit of {limits.FILE_BYTES >> 30} GiB")
        with span("read-symbols", file=label):
            return read_elf(path, size)


def read_among_others(path: Path, label: str, size: int = 0) -> ElfFile | None:
    """Likewise, but a damaged file, or other data with a library's name, has only its defect."""
    try:
        elf = read_file(path, label, size)
    except InputError as error:
        if not isinstance(error.__cause__, MalformedElfError):
            raise
        return unreadable_elf(Defect(Fault.DAMAGED, f"corrupt ELF file: {error.__cause__}"))
    if elf or not LIBRARY_NAME.search(label):
        return elf
    with reading(label), path.open("rb") as file:
        return in_place_of_a_library(file.read(HEADER_BYTES))


def read_loose(paths: list[Path], role: Role) -> Input:
    loose = Input("loose files", role, distribution=f"<loose {role.name.lower()}>")
    seen = set()
    for path in paths:
        real = real_path(path)
        if real in seen:
            continue
        seen.add(real)
        if elf := read_file(real, str(path)):
            # Their own folders keep files of one name apart, as in any tree that held them.
            location = f"<loose>{real.parent.as_posix()}/<>/{path.name}"
            loose.binaries.append(Binary(str(path), location, elf, loose, loose.distribution, real))
        else:
            problem = "is not an ELF library or program, so it is left out"
            loose.unread.append(
                Unread(str(path), problem, "none needed; to audit an sdist, build its wheels")
            )
    return loose


def read_folder(
    path: Path, role: Role, label: str = "", within: Root = THIS_MACHINE
) -> tuple[Input, list[Path]]:
    """The folder's own files, and the wheels and zip files in it."""
    root = within.real(path)
    site = site_packages_of(root) if within.is_this_machine else None
    import_root = site or (_above_packages(root) if within.is_this_machine else root)
    folder = Input(label or str(path), role, import_root=import_root, distribution=f"<{root}>")
    folder.interpreter = interpreter_of(import_root)
    prefix = posixpath.relpath(root.as_posix(), import_root.as_posix())
    with reading(str(path)):
        # Real files first, so that a library is named after itself and not after a link to it.
        walked = _walk(root, Path(folder.label), folder, within)
        files = sorted(walked, key=lambda each: (os.path.islink(root / each[0]), each[0]))
    if not files and not folder.unread and within.is_this_machine:
        raise InputError(f"{path}: the folder is empty")
    owners = installed_files(root, (file for _, file, _ in files))
    below_site = "" if not site else f"{site.relative_to(root).as_posix()}/"
    seen: _Seen = {}
    archives = []
    for name, file, status in files:
        location = name.removeprefix(below_site)
        if prefix != "." and location == name:
            location = posixpath.normpath(f"{prefix}/{name}")
        owner = owners.get(str(file))
        if owner and owner.is_wheel:
            folder.owners[location] = owner.name
        if not os.access(file, os.R_OK):
            folder.unread.append(_unreadable(path / name))
        elif name.endswith((".whl", ".zip")):
            archives += [] if owner else [path / name]  # an installed one is some package's data
        elif is_text(location) and (name.startswith(below_site) or not is_python(location)):
            folder.add_text(location, Source(status.st_size, functools.partial(read_source, file)))
        elif known := _read_before(seen, file, status):
            folder.aliases[location] = known
        elif elf := read_among_others(file, str(path / name)):
            distribution = folder.owners.get(location, folder.distribution)
            binary = Binary(name, location, elf, folder, distribution, file, str(owner or ""))
            inode = status.st_dev, status.st_ino
            binary.inode = inode if status.st_nlink > 1 else None
            folder.add_elf(binary)
            if elf.contents:
                seen.setdefault(inode, {})[real_path(file)] = binary
        else:
            folder.others.append(location)
    return folder, archives


def _read_before(seen: _Seen, file: Path, status: os.stat_result) -> Binary | None:
    """The target of a symbolic link. A hard link has its own folder and owner, as a copy does."""
    names = seen.get((status.st_dev, status.st_ino))
    return names.get(real_path(file)) if names else None


def _above_packages(root: Path) -> Path:
    """The folder that `root` is imported from: further up, if it is itself a package."""
    while os.path.isfile(root / "__init__.py") and root.name.isidentifier():
        root = root.parent
    return root


def _walk(
    root: Path, shown: Path, into: Input, within: Root
) -> Iterator[tuple[str, Path, os.stat_result]]:
    visited = {root}
    pending = [("", root)]
    while pending:
        prefix, folder = pending.pop()
        try:
            names = sorted(os.listdir(folder))
        except PermissionError:
            if not prefix:
                raise
            into.unread.append(_unreadable(shown / prefix))
            continue
        if {"build.ninja", "probe", "site"} <= set(names):
            names.remove("probe")  # our own builder's trial link
        for name in names:
            path = folder / name
            is_a_link = os.path.islink(path)
            real = within.real(path) if is_a_link else path
            if is_a_link and within.is_the_kernels(real) and not within.is_the_kernels(root):
                continue
            if not within.is_this_machine:  # where this machine would follow the link elsewhere
                path = real
            try:
                status = path.stat()
            except OSError as error:
                if error.errno not in (
                    errno.ENOENT,
                    errno.ELOOP,
                    errno.ENOTDIR,
                ):  # broken and circular links
                    into.unread.append(_unreadable(shown / prefix / name))
                continue
            if stat.S_ISREG(status.st_mode):
                yield prefix + name, path, status
            elif stat.S_ISDIR(status.st_mode) and name not in _SKIPPED:
                if is_a_link:
                    if real.is_relative_to(root) or root.is_relative_to(real) or real in visited:
                        continue
                    visited.add(real)
                pending.append((f"{prefix}{name}/", path))


def read_source(path: Path) -> bytes:
    with reading(str(path)):
        return path.read_bytes()


def _unreadable(path: Path) -> Unread:
    fix = "make it readable, or run as a user who can read it"
    return Unread(str(path), "cannot be read, so it is left out", fix, may_hide_an_error=True)
