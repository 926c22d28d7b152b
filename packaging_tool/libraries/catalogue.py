"""The data files in this folder, one for each library."""

import functools
import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..elf.names import BEFORE_SCOPE, mangled_scope, scope_path, scope_pattern


def matches(pattern: str, name: str) -> bool:
    """Whether `name` starts as `pattern` says. An empty pattern matches nothing."""
    return bool(pattern and compiled(pattern).match(name))


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)


@dataclass(frozen=True)
class CopySigns:
    """How to tell that a file holds the library's code, hidden and stripped or not."""

    marker: str
    confirmed_by: list[str] = field(default_factory=list)
    version_after: list[str] = field(default_factory=list)
    bare_version: str = ""
    part_of: str = ""  # the library that it cannot be without, and shares its version with


@dataclass(frozen=True, eq=False)
class Registry:
    noun: str
    route: list[str]  # the symbols from a registration to the table; each may bind elsewhere
    name: dict[str, int]  # where `naming_call` has the name
    naming_call: str = ""  # by default, the first of `route`
    imported_entry: str = ""  # a function that a borrower may call to start on the route
    lazy_names: list[str] = field(default_factory=list)
    lazy_triggers: str = ""
    identity_call: str = ""
    object_registers_once: bool = False
    writer_text: str = ""  # a string that only the registering function uses
    reader_text: str = ""  # likewise for looking a name up

    @property
    def entry(self) -> str:
        """The function that is given the name."""
        return self.naming_call or self.route[0]

    @property
    def steps(self) -> list[str]:
        return [*filter(None, [self.imported_entry]), *self.route]

    def is_borrowed(self, imports: Iterable[str]) -> bool:
        """Whether a file with these imports has no registry code of its own."""
        return any(map(compiled("|".join(self.steps)).match, imports))


@dataclass(frozen=True)
class Component:
    name: str
    symbols: str
    marker: str = ""
    registers: bool = False  # its static initialisers add names to the registry


@dataclass(frozen=True)
class SystemUse:
    soname: str
    shared_unique: str = ""
    sentinels: str = ""  # objects that its code tells by their address


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    title: str
    namespaces: list[str] = field(default_factory=list)
    c_names: str = ""
    c_api: str = ""  # meant to be exported
    unique_registries: str = ""
    stable_abi: bool = False  # one build can stand in for another, if it does so whole
    mostly_inline: bool = False
    stateful: dict[str, str] = field(default_factory=dict)  # functions that work on one state
    fragile: dict[str, str] = field(default_factory=dict)  # templates that change their layout
    copy: CopySigns | None = None
    registry: Registry | None = None
    system: SystemUse | None = None
    components: list[Component] = field(default_factory=list)

    @property
    def linker_globs(self) -> list[str]:
        """Patterns for a version script that match the library's C++ symbols."""
        kinds = ("N", "NK", "T[VIST]N", "ZN", "ZNK", "GVN", "GVZN", "Th*_N", "NSt*", "NKSt*", "St*")
        return [f"_Z{kind}{mangled_scope(name)}*" for name in self.namespaces for kind in kinds]

    @property
    def owns(self) -> Callable[[str], object]:
        """Tells whether a symbol is the library's."""
        scopes = "|".join(map(scope_pattern, self.namespaces))
        patterns = (scopes and f"{BEFORE_SCOPE}(?:{scopes})", self.c_names)
        return compiled("|".join(filter(None, patterns))).match

    def part_of(self, symbol: str) -> str:
        """The stateful part that `symbol` belongs to, or ''."""
        return next((part for part, names in self.stateful.items() if matches(names, symbol)), "")

    def component_of(self, symbol: str) -> Component:
        path = scope_path(symbol)
        return next(one for one in self.components if compiled(one.symbols).match(path))


def _library(path: Path) -> Library:
    data: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8"))
    for key, kind in (("copy", CopySigns), ("registry", Registry), ("system", SystemUse)):
        if key in data:
            data[key] = kind(**data[key])
    data["components"] = [Component(**component) for component in data.get("components", ())]
    return Library(path.stem.replace("xx", "++"), **data)


@functools.cache
def libraries() -> dict[str, Library]:
    found = map(_library, sorted(Path(__file__).parent.glob("*.toml")))
    return {library.name: library for library in found}


@functools.cache
def _classifier() -> tuple[re.Pattern[str], dict[str | None, Library]]:
    """One expression for all libraries, whose last group tells which matched."""
    groups: dict[str | None, Library] = {}
    scopes, c_names = [], []
    for number, library in enumerate(libraries().values()):
        groups[f"scope{number}"] = groups[f"c{number}"] = library
        if library.namespaces:
            scopes.append(f"(?P<scope{number}>{'|'.join(map(scope_pattern, library.namespaces))})")
        if library.c_names:
            c_names.append(f"(?P<c{number}>{library.c_names})")
    return compiled(f"{BEFORE_SCOPE}(?:{'|'.join(scopes)})|{'|'.join(c_names)}"), groups


def library_of(symbol: str) -> Library | None:
    pattern, groups = _classifier()
    match = pattern.match(symbol)
    return groups[match.lastgroup] if match else None


def system_use(soname: str) -> Library | None:
    known = libraries().values()
    return next((one for one in known if one.system and one.system.soname == soname), None)


def stateful_part(soname: str, symbol: str) -> str:
    """The part of a system library whose state `symbol` works on, or ''."""
    library = system_use(soname)
    return library.part_of(symbol) if library else ""
