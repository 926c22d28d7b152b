"""The repairs that let a file load at all."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging_tool.analysis.advice import origin_path
from packaging_tool.analysis.problem import Problem, Repair
from packaging_tool.inputs.model import Binary, Role

_READ_AND_WRITE = 6
_PT_GNU_STACK = 0x6474E551


class LoadRepair(NamedTuple):
    """Adds a search path to a file; or without one, clears its executable stack."""

    file: Binary
    search_path: str = ""

    def __str__(self) -> str:
        if self.search_path:
            return f"{self.search_path} added to its search path"
        return "executable stack cleared; if it has nested functions, calling those will crash"


def load_repairs(problem: Problem) -> Iterator[LoadRepair]:
    rule = problem.rule
    if rule.repair is Repair.ADD_SEARCH_PATH:
        for user, _, library in problem.hops:
            if user.source.wheel and user.role is Role.MAIN and user.source is library.source:
                yield LoadRepair(user, origin_path(user, library))
    elif rule.repair is Repair.CLEAR_STACK:
        for file in problem.files:
            if file.source.wheel and file.role is Role.MAIN and _stack_header(file) is not None:
                yield LoadRepair(file)


def _stack_header(file: Binary) -> int | None:
    """The offset of `PT_GNU_STACK`, or else of a note's header, which the loader does without."""
    image = file.elf.mapped.image
    offsets = dict(
        zip((segment.kind for segment in image.segments), image.header.segment_table, strict=True)
    )
    return offsets.get("PT_GNU_STACK", offsets.get("PT_NOTE"))


def clear_stack(file: Binary, path: Path) -> None:
    """`path` is a whole copy of the file."""
    header = file.elf.mapped.image.header
    layout = "II48x" if header.bits == 64 else "I20xI4x"
    with path.open("rb+") as copy:
        copy.seek(_stack_header(file) or 0)
        copy.write(struct.pack(header.order + layout, _PT_GNU_STACK, _READ_AND_WRITE))
