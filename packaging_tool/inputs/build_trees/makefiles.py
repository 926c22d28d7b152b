"""The link steps of a tree that CMake wrote for make: each target has a `link.txt`."""

from collections.abc import Iterator
from pathlib import Path

from .steps import LinkStep, normal, read_text, step_of, words_of


def link_steps(tree: Path) -> Iterator[LinkStep]:
    for script in sorted(tree.rglob("CMakeFiles/*.dir/link.txt")):
        folder = script.parents[2]
        if "CMakeFiles" in folder.relative_to(tree).parts:
            continue  # a compiler probe
        words = [word for line in read_text(script).splitlines() for word in words_of(line, folder)]
        if "-o" in words[:-1]:
            output = words[words.index("-o") + 1]
        else:
            output = next((word for word in words if word.endswith(".a")), "")
        if output:
            yield step_of(normal(folder / output), script.parent.stem, words, folder)
