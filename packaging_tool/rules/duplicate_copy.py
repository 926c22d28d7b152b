"""Several copies of a library that cost space."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.copies import LibraryCopy
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.wording import megabytes
from packaging_tool.known.catalogue import Library

RULE = Rule("duplicate-copy")


def check(context: Context) -> Iterator[Problem]:
    groups: dict[Library, list[LibraryCopy]] = {}
    for copy in context.copies():
        groups.setdefault(copy.library, []).append(copy)
    for library, copies in groups.items():
        if len(copies) > 1:
            size = megabytes(sum(copy.file.elf.size for copy in copies))
            yield Problem(
                rule=RULE,
                harm=Harm.HARMLESS,
                what=f"{len(copies):,} files, {size} together, each hold a copy of {library}",
                fix="none needed; to save space, let them share one copy in a shared library",
                files={copy.file: f"{copy}, {megabytes(copy.file.elf.size)}" for copy in copies},
                cause=library,
                library=library,
            )
