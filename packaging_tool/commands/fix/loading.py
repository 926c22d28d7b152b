"""The repairs that let a file load at all."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.analysis.advice import origin_path
from packaging_tool.analysis.problem import Problem, Repair
from packaging_tool.inputs.model import Binary, Role

from .patching import stack_header

# What compilers write to build a trampoline on the stack, for a nested function.
_TRAMPOLINES = {
    # The bytes of `jmp *%r11` with its padding, or a store of the start of `movabs $..., %r10`.
    "EM_X86_64": re.compile(rb"\x49\xff\xe3\x90|\x66\x41?\xc7.{1,6}\x49\xba", re.DOTALL),
    # Two loads of a literal, and `br x17`.
    "EM_AARCH64": re.compile(rb"\x58...\x58\x20\x02\x1f\xd6|__trampoline_setup", re.DOTALL),
}


class LoadRepair(NamedTuple):
    """Adds a search path to a file; or without one, clears its executable stack."""

    file: Binary
    search_path: str = ""

    def __str__(self) -> str:
        if self.search_path:
            return f"{self.search_path} added to its search path"
        return "executable stack cleared; its code builds no trampoline there"

    @property
    def refusal(self) -> str:
        """Why it is not safe to make; empty if it is."""
        if re.search("[:$]", self.search_path.removeprefix("$ORIGIN")):
            return f"add {self.search_path} to {self.file}: a search path cannot spell that folder"
        if not self.search_path and (obstacle := _needs_its_stack(self.file)):
            return f"clear the executable stack of {self.file}: {obstacle}"
        return ""


def load_repairs(problem: Problem) -> Iterator[LoadRepair]:
    rule = problem.rule
    if rule.repair is Repair.ADD_SEARCH_PATH:
        for user, _, library in problem.hops:
            if user.source.wheel and user.role is Role.MAIN and user.source is library.source:
                yield LoadRepair(user, origin_path(user, library))
    elif rule.repair is Repair.CLEAR_STACK:
        for file in problem.files:
            if file.source.wheel and file.role is Role.MAIN:
                yield LoadRepair(file)


def _needs_its_stack(file: Binary) -> str:
    image = file.elf.mapped.image
    trampoline = _TRAMPOLINES.get(image.header.machine)
    if stack_header(file.elf) is None:
        return "it has no program header to spare"
    if not trampoline:
        return "on its machine it cannot be told whether code runs on the stack"
    for part in image.loaded:
        if trampoline.search(image.mapping(), part.offset, part.offset + part.file_size):
            return "its code seems to build a trampoline there, as a nested function does"
    return ""
