"""The libraries that a wheel takes from the system, known from shipped data.

Reading this machine's copies instead would make a wheel's verdict depend on the machine.
"""

import functools
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging_tool.elf.file import ElfFile
from packaging_tool.elf.names import ReadNames
from packaging_tool.elf.symbols import FUNCTION, GLOBAL, OBJECT, UNIQUE, Symbol, Symbols, Version
from packaging_tool.inputs.model import Binary, Input, Role

from .catalogue import library_of, matches

_DATA = Path(__file__).parent / "derived"
_PLATFORM: dict[str, Any] = tomllib.loads((_DATA / "platform.toml").read_text(encoding="utf-8"))
C_LIBRARY: str = _PLATFORM["c_library"]
MUSL = "musl"  # the name of its data file
HWCAPS: list[str] = _PLATFORM["hwcaps"]
PYTHON_MAY_LINK: list[str] = _PLATFORM["python_may_link"]
LIB_FOLDERS: list[str] = _PLATFORM["lib_folders"]
PLATFORMS: list[str] = _PLATFORM["platforms"]
LEND_NO_LIBRARIES: list[str] = _PLATFORM["lend_no_libraries"]
GLIBC_MARKERS: dict[str, str] = _PLATFORM["glibc_markers"]

COMPILED_IMPORTS: list[dict[str, str]] = _PLATFORM["compiled_imports"]

ONLY_WHEN_COMPILED: str = _PLATFORM["only_when_compiled"]
SYSTEM = Input("the system", Role.SYSTEM)


@functools.cache
def _pattern(key: str) -> re.Pattern[str]:
    return re.compile(_PLATFORM[key], re.VERBOSE)


def is_c_library(name: str, musl: bool = False) -> bool:
    return bool(_pattern("c_library_parts").fullmatch(name)) or (musl and is_musl_name(name))


def is_musl_name(name: str) -> bool:
    return bool(_pattern("musl_names").fullmatch(name))


def is_system_library(name: str, musl: bool = False) -> bool:
    return is_c_library(name, musl) or name in _PLATFORM["musllinux" if musl else "manylinux"]


def is_interposed_by_design(symbol: str) -> bool:
    return bool(_pattern("interposed_by_design").match(symbol))


def is_for_another_system(module: str) -> bool:
    return bool(_pattern("other_systems").search(module))


def is_from_python(symbol: str) -> bool:
    return bool(_pattern("python_symbols").match(symbol))


@functools.cache
def pythons_exporting() -> dict[str, list[str]]:
    """For each symbol of any CPython, the tags of those that export it, oldest first."""
    groups = ((tags.split(), names) for tags, names in system_facts("python").items())
    return {name: tags for tags, names in groups for name in names}


@functools.cache
def known_pythons() -> frozenset[str]:
    return frozenset(tag for tags in system_facts("python") for tag in tags.split())


def may_define(soname: str, symbol: str) -> bool:
    """Whether some release of a system library may well have a symbol that our data lacks."""
    library = library_of(symbol)
    if library and library.system and library.system.soname == soname:
        return True
    return matches(_PLATFORM["may_also_define"].get(soname, ""), symbol)


def is_always_linked(symbol: str) -> bool:
    return bool(_pattern("always_linked").match(symbol))


@functools.cache
def system_facts(name: str) -> dict[str, Any]:
    """The output of the `ci/derive_*.py` scripts."""
    path = _DATA / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


@functools.cache
def system_library(name: str) -> Binary:
    facts = system_facts(name)
    versions: dict[str, str] = {}
    for family, names in facts.get("exports", {}).items():
        versions |= dict.fromkeys(names, family)
    names = list(versions)
    exports = ReadNames({name: index for index, name in enumerate(names)})
    unique, data = frozenset(facts.get("unique", ())), frozenset(facts.get("mutable", ()))

    def at(index: int, name: str = "") -> Symbol:
        symbol = names[index]
        kind = OBJECT if symbol in data or symbol in unique else FUNCTION
        binding = UNIQUE if symbol in unique else GLOBAL
        return Symbol(symbol, kind=kind, binding=binding, version=versions[symbol])

    def versions_at(indexes: Iterable[int]) -> Iterator[Version]:
        return ((versions[names[index]], False) for index in indexes)

    own = ReadNames({symbol: exports[symbol] for symbol in facts.get("interposable", ())})
    symbols = Symbols(
        at, exports, ReadNames({}), own, unique, versioned=True, versions_at=versions_at
    )
    elf = ElfFile(symbols, name, tuple(facts.get("needed", ())))
    return Binary(name, f"<system>/{name}", elf, SYSTEM, f"<{name}>")
