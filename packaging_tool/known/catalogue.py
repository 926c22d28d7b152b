"""The data files in `libraries/`, one for each library."""

import functools
import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from packaging_tool.elf.mangling import BEFORE_SCOPE, mangled_scope, scope_path, scope_pattern
from packaging_tool.elf.names import Names, common
from packaging_tool.elf.symbols import GLOBAL, Symbol, Symbols


def matches(pattern: str, name: str) -> bool:
    """Whether `name` starts as `pattern` says. An empty pattern matches nothing."""
    return bool(pattern and compiled(pattern).match(name))


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Likewise for many names."""
    if not pattern:
        return []
    if isinstance(names, Names):
        return names.matching(pattern)
    return list(filter(compiled(pattern).match, names))


def is_inline(symbol: Symbol, library: "Library | None") -> bool:
    """Whether every user of a header has its own definition of the symbol, with one meaning."""
    if library and library.mostly_inline:
        is_variable = symbol.is_data and not symbol.name.startswith(("_ZT", "_ZZ"))
        return symbol.binding != GLOBAL or not is_variable
    if symbol.binding == GLOBAL:
        return symbol.name.startswith(("_ZTI", "_ZTS"))
    return not symbol.name.startswith("_ZTV")  # a vtable is weak, but changes with its class


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)


@dataclass(eq=False)
class CopySigns:
    """How to tell that a file holds the library's code, hidden and stripped or not."""

    marker: str
    confirmed_by: list[str] = field(default_factory=list)
    version_after: list[str] = field(default_factory=list)
    bare_version: str = ""
    part_of: str = ""  # the library that it cannot be without, and shares its version with


@dataclass(eq=False)
class Registry:
    """A table that start-up code adds names to, and that aborts on a repeated one."""

    noun: str
    route: list[str]  # the symbols from a registration to the table; each may bind elsewhere
    name: dict[str, int]  # where `naming_call` has the name
    naming_call: str = ""  # by default, the first of `route`
    imported_entry: str = ""  # a function that a borrower may call to start on the route
    lazy_names: list[str] = field(default_factory=list)
    lazy_triggers: str = ""
    identity_call: str = ""
    values_call: str = ""  # registers a value of an entry that has no name of its own
    value_layout: list[int] = field(default_factory=list)  # where each value's two strings are
    descriptor: dict[str, int] = field(default_factory=dict)  # a serialised list of more names
    readers: str = ""  # the functions that look a name up
    object_registers_once: bool = False
    writer_text: str = ""  # a string that only the registering function uses
    reader_text: str = ""  # likewise for looking a name up
    library: "Library" = field(init=False, repr=False)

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


@dataclass(eq=False)
class Component:
    """A part of a library that is linked as a whole."""

    name: str
    symbols: str
    marker: str = ""
    registers: bool = False  # its static initialisers add names to the registry


@dataclass(eq=False)
class SystemUse:
    """What matters when the system has the library too."""

    soname: str
    shared_unique: str = ""
    sentinels: str = ""  # objects that its code tells by their address
    sentinel_users: str = ""  # the functions that may do so
    allocators: str = ""  # functions that a file may replace with its own heap
    heap: list[str] = field(default_factory=list)  # the C library's functions that those call


@dataclass(eq=False)
class PluginInterface:
    """How a library's programs load their plugins."""

    entry: str  # the symbol that a plugin exports
    opened_by: str = ""  # the functions that a program calls to load one
    program: str = ""  # the library's own that loads such plugins
    option: str = ""  # that tells such a program to, before the plugin's path
    mode: Literal["local", "global", "deepbind"] = "global"


@dataclass(eq=False)
class TypeRegistry:
    """A binding library's table of C++ types, which modules with one key share."""

    hint: str  # a symbol that each file with the library's code imports
    registering: str  # a string that the function which adds a type uses
    records: list[dict[str, int]]  # each with its `argument`, `name`, `type` and `aborts`
    key: str = ""  # the start of the key, where that is a literal
    key_format: str = ""  # or else the format that makes it from an ABI tag and a domain
    imported: str = ""  # the functions that add a type, where they are in a shared library
    imported_init: str = ""  # likewise, the one that is given the domain
    registering_enum: str = ""  # a string of the inline code that binds an enum by itself
    backend: str = ""  # a string before the name of a module that has the library's code
    has_local_types: bool = False
    exempt: str = ""  # mangled types that are never refused
    library: "Library" = field(init=False, repr=False)


@dataclass(eq=False)
class AbiBreak:
    """A release of a Python package that refuses the modules built for earlier ones."""

    distribution: str
    first: str  # the major version that breaks them
    provider: str  # the package's module that has its C API
    imports: str  # a symbol that each user of that API imports
    table: str  # a string that each has
    old_texts: list[str]  # one of these is in a file built for an earlier release
    new_text: str  # and this is not
    fetches_at_import: list[str]  # signs that the failure comes as the module is imported
    message: str


@dataclass(eq=False)
class Library:
    """What is known of one library."""

    name: str
    title: str
    namespaces: list[str] = field(default_factory=list)
    c_names: str = ""
    signature: list[str] = field(default_factory=list)  # two of these tell that C names are its
    c_api: str = ""  # meant to be exported
    plain_types: str = ""  # whose objects one copy can hand to another
    unique_registries: str = ""
    unique_owner: str = ""  # if set, those matter only between files that both export this
    default_domain: dict[str, str] = field(default_factory=dict)  # of its Python bindings
    types: TypeRegistry | None = None
    abi_break: AbiBreak | None = None
    # How the calls end with which Python code has a framework open a library, RTLD_LOCAL.
    loaders: list[str] = field(default_factory=list)
    plugins: list[PluginInterface] = field(default_factory=list)
    stable_abi: bool = False  # one build can stand in for another, if it does so whole
    mostly_inline: bool = False
    stateful: dict[str, str] = field(default_factory=dict)  # functions that work on one state
    fragile: dict[str, str] = field(default_factory=dict)  # templates that change their layout
    copy: CopySigns | None = None
    registry: Registry | None = None
    system: SystemUse | None = None
    components: list[Component] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.registry:
            self.registry.library = self
        if self.types:
            self.types.library = self

    def __str__(self) -> str:
        return self.title

    @functools.cached_property
    def family(self) -> frozenset["Library"]:
        """The libraries that go with it, as LLVM and MLIR do: they hand each other objects."""
        if not self.copy:
            return frozenset([self])
        base = self.copy.part_of or self.name
        known = libraries().values()
        return frozenset(
            part for part in known if part.copy and base in (part.name, part.copy.part_of)
        )

    @property
    def linker_globs(self) -> list[str]:
        """Patterns for a version script that match the library's C++ symbols."""
        kinds = ("N", "NK", "T[VIST]N", "ZN", "ZNK", "GVN", "GVZN", "Th*_N", "NSt*", "NKSt*", "St*")
        return [f"_Z{kind}{mangled_scope(name)}*" for name in self.namespaces for kind in kinds]

    @functools.cached_property
    def symbols(self) -> str:
        """The pattern of its symbols."""
        scopes = "|".join(map(scope_pattern, self.namespaces))
        patterns = (scopes and f"{BEFORE_SCOPE}(?:{scopes})", self.c_names)
        return "|".join(filter(None, patterns)) or "(?!)"

    @property
    def owns(self) -> Callable[[str], object]:
        return compiled(self.symbols).match

    def part_of(self, symbol: str) -> str:
        """The stateful part that `symbol` belongs to, or ''."""
        return next((part for part, names in self.stateful.items() if matches(names, symbol)), "")

    def component_of(self, symbol: str) -> Component:
        path = scope_path(symbol)
        return next(
            component for component in self.components if compiled(component.symbols).match(path)
        )


def _library(path: Path) -> Library:
    data: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8"))
    tables = {"copy": CopySigns, "registry": Registry, "system": SystemUse, "types": TypeRegistry}
    tables["abi_break"] = AbiBreak
    for key, kind in tables.items():
        if key in data:
            data[key] = kind(**data[key])
    data["components"] = [Component(**component) for component in data.get("components", ())]
    data["plugins"] = [PluginInterface(**plugin) for plugin in data.get("plugins", ())]
    data.setdefault("name", path.stem)
    return Library(**data)


@functools.cache
def libraries() -> dict[str, Library]:
    found = map(_library, sorted(Path(__file__).parent.glob("libraries/*.toml")))
    return {library.name: library for library in found}


@functools.cache
def registries() -> list[Registry]:
    return [library.registry for library in libraries().values() if library.registry]


@functools.cache
def _classifier(
    present: frozenset[Library] | None,
) -> tuple[re.Pattern[str], dict[str | None, Library]]:
    """One expression for all libraries, whose last group tells which matched."""
    groups: dict[str | None, Library] = {}
    scopes, c_names = [], []
    for number, library in enumerate(libraries().values()):
        groups[f"scope{number}"] = groups[f"c{number}"] = library
        if library.namespaces:
            scopes.append(f"(?P<scope{number}>{'|'.join(map(scope_pattern, library.namespaces))})")
        if library.c_names and (present is None or library in present or not library.signature):
            c_names.append(f"(?P<c{number}>{library.c_names})")
    return compiled(f"{BEFORE_SCOPE}(?:{'|'.join(scopes)})|{'|'.join(c_names)}"), groups


def library_of(symbol: str, present: frozenset[Library] | None = None) -> Library | None:
    """A C name is only a hint. To be sure, say which libraries are `present` in its file."""
    pattern, groups = _classifier(None)
    match = pattern.match(symbol)
    library = groups[match.lastgroup] if match else None
    if present is None or not library or library in present or symbol.startswith("_Z"):
        return library
    pattern, groups = _classifier(present)
    match = pattern.match(symbol)
    return groups[match.lastgroup] if match else None


def registry_exports(symbols: Symbols, pattern: str) -> list[str]:
    """The exports that match one of a registry's patterns."""
    return matching(pattern, _all_registry_exports(symbols))


@functools.lru_cache(maxsize=8)
def _all_registry_exports(symbols: Symbols) -> list[str]:
    """One pass over a large table serves all registries."""
    patterns = []
    for registry in registries():
        patterns += [*registry.steps, registry.entry, registry.lazy_triggers, registry.values_call]
    return matching("|".join(filter(None, patterns)), symbols.exports)


def recognised(exports: Collection[str]) -> frozenset[Library]:
    """The libraries that a file holds, by several of each one's own symbols."""
    found = common(
        {name for library in libraries().values() for name in library.signature}, exports
    )
    return frozenset(
        library for library in libraries().values() if len(found & {*library.signature}) > 1
    )


@functools.cache
def _system_pattern(key: str) -> str:
    uses = (library.system for library in libraries().values() if library.system)
    return "|".join(filter(None, (getattr(use, key) for use in uses)))


def is_allocator(symbol: str) -> bool:
    return matches(_system_pattern("allocators"), symbol)


def is_watched(symbol: str) -> bool:
    """Whether it matters where the symbol binds, even if it is inline code."""
    library = library_of(symbol)
    if not library:
        return False
    if library.copy or library.registry:
        return True
    patterns = (*library.fragile.values(), *library.stateful.values())
    return any(
        matches(pattern, symbol) for pattern in (*patterns, _system_pattern("sentinel_users"))
    )


@functools.cache
def plugin_interfaces() -> list[PluginInterface]:
    return [interface for library in libraries().values() for interface in library.plugins]


def system_use(soname: str) -> Library | None:
    known = libraries().values()
    return next(
        (library for library in known if library.system and library.system.soname == soname), None
    )


def stateful_part(soname: str, symbol: str) -> str:
    """The part of a system library whose state `symbol` works on, or ''."""
    library = system_use(soname)
    return library.part_of(symbol) if library else ""


@functools.cache
def framework_loaders() -> tuple[str, ...]:
    return tuple(name for library in libraries().values() for name in library.loaders)
