"""Which folders are build trees."""

import os
from collections.abc import Iterable
from pathlib import Path

from packaging_tool.base.errors import InputError

_MARKS = ("build.ninja", "CMakeCache.txt")
# Where the trees are below a project or its `build/`: ours, and scikit-build-core's by wheel tag.
_BELOW = ("*", "packaging-tool/*", "build/packaging-tool/*")


def is_build_tree(folder: Path) -> bool:
    return any(os.path.isfile(folder / mark) for mark in _MARKS)


def build_trees(stated: Iterable[Path], inputs: Iterable[Path] = ()) -> list[Path]:
    """Those that the user named, and the inputs that are one."""
    trees = list(filter(is_build_tree, inputs))
    for folder in stated:
        below = (path for pattern in _BELOW for path in sorted(folder.glob(pattern)))
        found = [folder] if is_build_tree(folder) else list(filter(is_build_tree, below))
        if not found:
            raise InputError(f"{folder}: not a build tree: it has no {' or '.join(_MARKS)}")
        trees += found
    return list(dict.fromkeys(trees))
