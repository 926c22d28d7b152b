"""Read folders and loose files, in place."""

import csv
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from ..elf.file import ElfFile, read_elf
from ..elf.header import MAGIC
from ..errors import InputError
from ..tracing import span
from .model import MOST_FILE_BYTES, MOST_SOURCE_BYTES, Binary, Input, Role, normalised, reading


def read_file(path: Path, label: str) -> ElfFile | None:
    """The file's facts, or None if it is not loadable ELF."""
    with reading(label):
        with path.open("rb", buffering=0) as file:
            if file.read(len(MAGIC)) != MAGIC:
                return None
        size = path.stat().st_size
        if size > MOST_FILE_BYTES:
            raise InputError(f"{label}: larger than the limit of {MOST_FILE_BYTES >> 30} GiB")
        with span("read-symbols", file=label):
            return read_elf(path, size)


def read_loose(paths: list[Path], role: Role) -> Input:
    loose = Input("loose files", role, distribution=f"<loose {role.name.lower()}>")
    seen = set()
    for path in paths:
        real = path.resolve()
        if real not in seen and (elf := read_file(real, str(path))):
            seen.add(real)
            # Their own folders keep files of one name apart, as in any tree that held them.
            location = f"<loose>{real.parent.as_posix()}/<>/{path.name}"
            loose.binaries.append(Binary(str(path), location, elf, loose, loose.distribution, real))
    return loose


def read_folder(path: Path, role: Role) -> Input:
    root = path.resolve()
    prefix = _package_prefix(root)
    import_root = [root, *root.parents][prefix.count("/")]
    folder = Input(str(path), role, import_root=import_root, distribution=f"<{root}>")
    with reading(str(path)):
        # Real files first, so that a library is named after itself and not after a link to it.
        files = sorted(_walk(root), key=lambda file: (file[1].is_symlink(), file[0]))
    if not files:
        raise InputError(f"{path}: the folder is empty")
    for name, file in files:
        if name.endswith(".dist-info/RECORD"):
            folder.owners.update(_owned_files(name, file))
    seen: dict[tuple[int, int], Binary] = {}
    for name, file in files:
        location, status = prefix + name, file.stat()
        if name.endswith(".py") and status.st_size <= MOST_SOURCE_BYTES:
            folder.sources[location] = functools.partial(_read_source, file)
        elif known := seen.get((status.st_dev, status.st_ino)):
            folder.aliases[location] = known
        elif elf := read_file(file, str(path / name)):
            owner = folder.owners.get(name, folder.distribution)
            binary = Binary(name, location, elf, folder, owner, file)
            folder.binaries.append(seen.setdefault((status.st_dev, status.st_ino), binary))
    return folder


def _package_prefix(root: Path) -> str:
    """A folder that is itself a package is imported from further up."""
    prefix = ""
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        prefix, root = f"{root.name}/{prefix}", root.parent
    return prefix


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    visited = {root}
    pending = [("", root)]
    while pending:
        prefix, folder = pending.pop()
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = Path(entry.path)
            if os.path.isfile(path):  # false for broken and circular links
                yield prefix + entry.name, path
            elif os.path.isdir(path) and entry.name not in (".git", "__pycache__"):
                if entry.is_symlink():
                    real = path.resolve()
                    related = real.is_relative_to(root) or root.is_relative_to(real)
                    if related or real in visited:
                        continue
                    visited.add(real)
                pending.append((f"{prefix}{entry.name}/", path))


def _owned_files(name: str, record: Path) -> dict[str, str]:
    *parents, info, _ = name.split("/")
    prefix = "".join(f"{parent}/" for parent in parents)
    distribution = normalised(info.partition("-")[0])
    with reading(str(record)), record.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return {prefix + row[0]: distribution for row in csv.reader(file) if row}
        except csv.Error as error:
            raise InputError(f"{record}: {error}") from error


def _read_source(path: Path) -> bytes:
    with reading(str(path)):
        return path.read_bytes()
