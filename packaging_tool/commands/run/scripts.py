"""The imports that a Python command spells out. The loader's log shows only files."""

import ast
import glob
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging_tool.base.steps import Import
from packaging_tool.inputs.model import Binary


def imports_in(arguments: Sequence[str]) -> list[str]:
    """The dotted names that `-c` code or a script among the arguments imports."""
    names: list[str] = []
    for before, word in itertools.pairwise(arguments):
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if before.startswith("-") and before.endswith("c"):
                names += _imported(word)
            elif word.endswith(".py") and os.path.isfile(word):
                names += _imported(Path(word).read_bytes())
    return names


def _imported(source: str | bytes) -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_of(file: Binary, package: str, imports: Sequence[str]) -> Import:
    """The script's import from the package that comes nearest to the file; else the package's."""
    folders = file.location.split("/")
    own = [name.split(".") for name in imports if name.partition(".")[0] == package]
    parts = max(own, key=lambda parts: len(set(parts) & set(folders)), default=[package])
    root = file.source.import_root
    while len(parts) > 1 and root and not _is_a_module(root.joinpath(*parts)):
        parts.pop()  # it names something in a module
    return Import(".".join(parts))


def _is_a_module(path: Path) -> bool:
    return path.is_dir() or any(path.parent.glob(f"{glob.escape(path.name)}.*"))
