"""Several copies of a library that cost space."""

from collections.abc import Iterator

from ..facts import Fact
from ..findings import Severity
from ..libraries.catalogue import Library
from ..libraries.copies import LibraryCopy
from .clash import Clash, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
    groups: dict[Library, list[LibraryCopy]] = {}
    for copy in context.copies():
        groups.setdefault(copy.library, []).append(copy)
    for library, copies in groups.items():
        if len(copies) > 1:
            size = sum(copy.file.elf.size for copy in copies)
            yield Clash(
                Severity.NOTE,
                Fact("several-copies", copies=copies, size=size, library=library),
                Fact("could-share"),
                {copy.file: Fact("weighs", copy=copy, size=copy.file.elf.size) for copy in copies},
                library,
                library=library,
            )


RULE = Rule("duplicate-copy", 40, check)
