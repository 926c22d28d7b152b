"""All link steps of some build trees."""

import functools
from collections.abc import Iterable
from pathlib import Path

from packaging_tool.inputs.model import real_path

from . import makefiles, ninja
from .file_api import Lines
from .steps import LinkStep


class LinkGraph:
    """The steps, by their outputs. Nothing in a tree is changed or run."""

    def __init__(self, trees: Iterable[Path]) -> None:
        self.steps: dict[Path, LinkStep] = {}
        self.tree_of: dict[LinkStep, Path] = {}
        self._lines = functools.cache(Lines)
        for tree in map(real_path, trees):
            reader = ninja if (tree / "build.ninja").is_file() else makefiles
            for step in reader.link_steps(tree):
                self.steps[step.output], self.tree_of[step] = step, tree

    def lines_naming(self, step: LinkStep, library: Path) -> list[str]:
        return self._lines(self.tree_of[step]).naming(step.target, library)
