"""The libraries that a wheel takes from the system, known from shipped data.

Reading this machine's copies instead would make a wheel's verdict depend on the machine.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..elf.file import ElfFile
from ..elf.symbols import FUNCTION, GLOBAL, OBJECT, UNIQUE, Symbol, Symbols, Version
from ..inputs.model import Binary, Input, Role

_DATA = Path(__file__).parents[1] / "libraries" / "system"
# What Python itself has loaded. One file stands for the whole C library.
C_LIBRARY = "libc.so.6"
_C_LIBRARY_PARTS = re.compile(
    r"lib(c|m|dl|rt|pthread|util)\.so(\.\d+)?|libc\.musl-.*|ld(64)?(-linux.*|-musl.*)?\.so\.\d"
)
# The rest of the manylinux policy's list; musllinux allows only zlib.
_MANYLINUX = {
    *("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1", "libexpat.so.1", "libatomic.so.1"),
    *("libnsl.so.1", "libresolv.so.2", "libanl.so.1", "libmvec.so.1", "libGL.so.1"),
    *("libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6"),
    *("libgobject-2.0.so.0", "libgthread-2.0.so.0", "libglib-2.0.so.0"),
}
_SYSTEM = Input("the system", Role.SYSTEM)


def is_c_library(name: str) -> bool:
    return bool(_C_LIBRARY_PARTS.fullmatch(name))


def is_system_library(name: str, musl: bool = False) -> bool:
    return is_c_library(name) or (name == "libz.so.1" if musl else name in _MANYLINUX)


@functools.cache
def system_facts(name: str) -> dict[str, Any]:
    """The output of `ci/derive_system_libraries.py`; empty for a library known only by name."""
    path = _DATA / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


@functools.cache
def system_library(name: str) -> Binary:
    facts = system_facts(name)
    versions: dict[str, str] = {}
    for family, names in facts.get("exports", {}).items():
        versions |= dict.fromkeys(names, family)
    names = list(versions)
    exports = dict(zip(names, range(len(names)), strict=True))
    unique, data = frozenset(facts.get("unique", ())), frozenset(facts.get("mutable", ()))

    def at(index: int, name: str = "") -> Symbol:
        symbol = names[index]
        kind = OBJECT if symbol in data or symbol in unique else FUNCTION
        binding = UNIQUE if symbol in unique else GLOBAL
        return Symbol(symbol, kind=kind, binding=binding, version=versions[symbol])

    def versions_at(indexes: Iterable[int]) -> Iterator[Version]:
        return ((versions[names[index]], False) for index in indexes)

    own = {symbol: exports[symbol] for symbol in facts.get("interposable", ())}
    symbols = Symbols(at, exports, {}, own, unique, versioned=True, versions_at=versions_at)
    elf = ElfFile(symbols, name, tuple(facts.get("needed", ())))
    return Binary(name, f"<system>/{name}", elf, _SYSTEM, f"<{name}>")
