"""Give one wheel's copy of a library a SONAME of its own."""

import base64
import hashlib
import re
from dataclasses import dataclass

from packaging_tool.analysis.problem import Problem
from packaging_tool.base.file_names import library_stem
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.model.python.events import OpenLibrary, OpenUnknown
from packaging_tool.model.python.source.inventory import LOADER_WORDS, words_of
from packaging_tool.model.scenarios.view import Scenarios


@dataclass(frozen=True)
class Renaming:
    """A name that one wheel's files stop answering to and asking for."""

    wheel: Input
    old: str

    @property
    def new(self) -> str:
        """As long as the old name, so that it fits in place. A mark stands where `lib` stood."""
        digest = hashlib.sha256(f"{self.wheel.distribution} {self.old}".encode()).digest()
        mark = base64.b32encode(digest).decode().lower()[:3]
        return mark + self.old.removeprefix("lib")

    def affects(self, file: Binary) -> bool:
        return self.old in (file.elf.soname, file.file_name, *file.elf.needed)

    def __str__(self) -> str:
        return f"renamed to {self.new}, also in the files that need it"


def renaming_for(scenarios: Scenarios, problem: Problem) -> tuple[Renaming | None, list[str]]:
    """The first that would end the clash; and why those before it cannot be made."""
    name = problem.hops[0].symbol if problem.hops else problem.names[0]
    holders = [file for file in problem.files if name in (file.elf.soname, file.file_name)]
    refusals: list[str] = []
    for file in reversed(holders):
        if file.source.wheel and file.role is Role.MAIN:
            obstacle = _obstacle(scenarios, file, name)
            if not obstacle:
                return Renaming(file.source, name), refusals
            refusals.append(f"rename {file.name}: {obstacle}")
    return None, refusals


def _opening_site(scenarios: Scenarios, file: Binary) -> str:
    """A line of Python that may open the file, however it comes by the name."""
    plan, names = scenarios.plan, (file.location, file.file_name, file.elf.soname)
    for event in (event for key in plan.active for event in plan.events(key)):
        if isinstance(event, OpenLibrary) and event.target in names:
            return event.site
        if isinstance(event, OpenUnknown) and file.location in plan.index.own_files(event.package):
            return event.site
    return ""


def _obstacle(scenarios: Scenarios, file: Binary, name: str) -> str:
    """A use of the name that would not be rewritten."""
    wheel = file.source
    unversioned = "".join(name.partition(".so")[:2]).encode()
    spelled = re.compile(rb"""[/'"\0]%b\b""" % re.escape(unversioned))
    stem = re.compile(rb"""[/'"]%b\b""" % re.escape(library_stem(name).encode()))
    for location, source in wheel.sources.items():
        text = source.read()
        # A function that nothing here calls may still put the name together for the user.
        if spelled.search(text) or (
            stem.search(text) and LOADER_WORDS & words_of(text.decode(errors="replace"))
        ):
            return f"{location} may open it by its name"
    for opener in (file for file in wheel.binaries if "dlopen" in file.symbols.imports):
        parts = {unversioned, library_stem(name).encode() + b"\0"}
        if opener.elf.contents and opener.elf.contents.find_each(parts):
            return f"{opener.name} may open it by its name"
    if site := _opening_site(scenarios, file):
        return f"{site} may open it by its name"
    for scenario in scenarios.all:
        for loaded in scenario.fresh:
            is_foreign = loaded.file.source is not wheel and loaded.file.is_given
            has_its_own = any(shadowed.name == name for shadowed in loaded.needs.shadowed)
            if is_foreign and loaded.needs.found.get(name) is file and not has_its_own:
                return f"{loaded.file.name}, of another wheel, needs it by its name"
    return ""
