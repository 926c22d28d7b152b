"""The link steps of a tree that CMake wrote for make: each target has a `link.txt`."""

import re
from collections.abc import Iterator
from pathlib import Path

from .steps import LinkStep, normal, read_text, step_of, words_of

_TARGET_RULE = re.compile(r"^(\S+): (\S+)/rule$", re.MULTILINE)


def link_steps(tree: Path) -> Iterator[LinkStep]:
    rules = tree / "CMakeFiles/Makefile2"
    pairs = _TARGET_RULE.findall(read_text(rules)) if rules.is_file() else []
    targets = {tree / folder: name for name, folder in pairs}
    # With CMAKE_INTERMEDIATE_DIR_STRATEGY=SHORT, a target's folder is named by a hash.
    for script in sorted((*tree.rglob("CMakeFiles/*.dir/link.txt"), *tree.rglob(".o/*/link.txt"))):
        folder = script.parents[2]
        if "CMakeFiles" in folder.relative_to(tree).parts:
            continue  # a compiler probe
        words = [word for line in read_text(script).splitlines() for word in words_of(line, folder)]
        if "-o" in words[:-1]:
            output = words[words.index("-o") + 1]
        else:
            output = next((word for word in words if word.endswith(".a")), "")
        if output:
            target = targets.get(script.parent, script.parent.stem)
            yield step_of(normal(folder / output), target, words, folder)
