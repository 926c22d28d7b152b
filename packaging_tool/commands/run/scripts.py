"""What a Python command imports, and what it catches. The loader's log shows only files."""

import ast
import glob
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging_tool.base.steps import Import
from packaging_tool.inputs.model import Binary
from packaging_tool.model.python.source.handlers import goes_on, last_name
from packaging_tool.model.python.source.inventory import LOADER_WORDS, words_of
from packaging_tool.model.python.source.modules import top_of


class Script(NamedTuple):
    """What the `-c` code or the scripts among a process's arguments spell out."""

    imports: tuple[str, ...]  # dotted names
    guarded: frozenset[str]  # the names in a `try` whose failure the code gets past

    @property
    def packages(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.imports)


def script_in(arguments: Sequence[str]) -> Script:
    sources: list[str | Path] = []
    for before, word in itertools.pairwise(arguments):
        if before.startswith("-") and before.endswith("c"):
            sources.append(word)
        elif word.endswith(".py") and os.path.isfile(word):
            sources.append(Path(word))
    nodes = list(_nodes(sources))
    return Script(tuple(_imported(nodes)), frozenset(_guarded(nodes)))


def may_be_caught(file: Binary, script: Script) -> bool:
    """Whether the script, or the file's own package, may go on after it has failed to load."""
    root, package = file.source.import_root, top_of(file.location).partition(".")[0]
    names = {file.module_name} if file.entry_points else LOADER_WORDS
    if not script.guarded.isdisjoint((package, *names)):
        return True
    paths = (root / package).rglob("*.py") if root else ()
    return not names.isdisjoint(_guarded(_nodes(paths, names)))


def _nodes(sources: Iterable[str | Path], words: Set[str] = frozenset()) -> Iterator[ast.AST]:
    """With `words`, a source that has none of them is not parsed."""
    for source in sources:
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            text = source.read_bytes() if isinstance(source, Path) else os.fsencode(source)
            if not words or any(os.fsencode(word) in text for word in words):
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(text)
                yield from ast.walk(tree)


def _imported(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _guarded(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if (
            isinstance(node, ast.Try) and any(goes_on(handler.body) for handler in node.handlers)
        ) or (isinstance(node, ast.With) and last_name(node.items[0].context_expr) == "suppress"):
            yield from words_of("\n".join(map(ast.unparse, node.body)))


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
