"""Several copies of a library that cost space."""

from collections.abc import Iterator

from ..findings import Severity
from ..libraries.catalogue import Library
from ..libraries.copies import LibraryCopy
from .clash import Clash, Context
from .wording import megabytes


def check(context: Context) -> Iterator[Clash]:
    groups: dict[Library, list[LibraryCopy]] = {}
    for copy in context.copies():
        groups.setdefault(copy.library, []).append(copy)
    for library, copies in groups.items():
        if len(copies) > 1:
            weight = megabytes(sum(copy.file.elf.size for copy in copies))
            yield Clash(
                Severity.NOTE,
                f"{len(copies)} files, {weight} together, each hold a copy of {library.title}",
                "none needed; to save space, let them share one copy in a shared library",
                {copy.file: f"{copy}, {megabytes(copy.file.elf.size)}" for copy in copies},
                library,
                library=library,
            )
