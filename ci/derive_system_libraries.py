"""Write packaging_tool/known/derived/*.json from this machine's libraries.

Run on x86-64 Debian 12, with musl, the manylinux list's libraries and auditwheel installed:
`python ci/derive_system_libraries.py /usr/lib/x86_64-linux-gnu`.
"""

import importlib.resources
import json
import re
import sys
from pathlib import Path

from packaging.version import Version

from packaging_tool.elf.code.calls import CallGraph
from packaging_tool.elf.file import ElfFile, read_elf
from packaging_tool.elf.symbols import TLS
from packaging_tool.known.catalogue import stateful_part, system_use
from packaging_tool.known.system import C_LIBRARY, MUSL, is_c_library

OUTPUT = Path(__file__).parents[1] / "packaging_tool/known/derived"
LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libexpat.so.1")
EXPORTS_ONLY = (
    *("libatomic.so.1", "libnsl.so.1", "libresolv.so.2", "libanl.so.1", "libmvec.so.1"),
    *("libGL.so.1", "libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6"),
    *("libgobject-2.0.so.0", "libgthread-2.0.so.0", "libglib-2.0.so.0"),
)


def read(path: Path) -> ElfFile:
    elf = read_elf(path, path.stat().st_size)
    assert elf, path
    return elf


def exports(*files: ElfFile) -> dict[str, list[str]]:
    """Names by version family, such as GLIBCXX."""
    families: dict[str, set[str]] = {}
    for elf in files:
        for name in elf.symbols.exports.keys() - elf.defined_versions:
            version = elf.symbols.definition(name).version
            if version != "GLIBC_PRIVATE":
                families.setdefault(version.partition("_")[0], set()).add(name)
    return {family: sorted(names) for family, names in sorted(families.items())}


def forwards(soname: str, elf: ElfFile) -> dict[str, list[str]]:
    """For each function of a stateful part, the others of that part that it calls by name."""
    graph, found = CallGraph(elf), {}
    for name in sorted(elf.symbols.exports):
        symbol, part = elf.symbols.definition(name), stateful_part(soname, name)
        if part and not symbol.is_data:
            called = graph.symbols_called(symbol.address) & elf.symbols.interposable.keys()
            if targets := sorted(name for name in called if stateful_part(soname, name) == part):
                found[name] = targets
    return found


def sentinel_users(soname: str, elf: ElfFile) -> dict[str, list[str]]:
    """For each sentinel, the functions that take its address, and the callers of those."""
    library, symbols, graph = system_use(soname), elf.symbols, CallGraph(elf)
    pattern = library.system.sentinels if library and library.system else ""
    functions = [
        symbol for symbol in map(symbols.definition, symbols.exports) if not symbol.is_data
    ]
    found = {}
    for sentinel in sorted(filter(re.compile(pattern).search, symbols.exports)) if pattern else ():
        owner = sentinel.partition("4_Rep")[0]
        members = {
            symbol.name: symbol.address for symbol in functions if symbol.name.startswith(owner)
        }
        users = {name for name, at in members.items() if sentinel in data_used(graph, at)}
        while callers := {
            name
            for name, at in members.items()
            if name not in users and graph.symbols_called(at) & users
        }:
            users |= callers
        found[sentinel] = sorted(users)
    return found


def data_used(graph: CallGraph, function: int) -> set[str]:
    """Whatever the instruction, any four bytes may be the distance to a GOT slot."""
    code = graph.code(function)
    ends = range(4, len(code))
    slots = (
        function + at + int.from_bytes(code[at - 4 : at], "little", signed=True) for at in ends
    )
    return {symbol.name for _, symbol in map(graph.pointers.at, slots) if symbol}


def describe(soname: str, elf: ElfFile) -> dict[str, object]:
    assert elf.contents
    image, symbols = elf.contents.image, elf.symbols
    data = [symbol for symbol in map(symbols.definition, symbols.exports) if symbol.is_data]
    return {
        "needed": [name for name in elf.needed if not is_c_library(name)],
        "exports": exports(elf),
        "interposable": sorted(symbols.interposable),
        "unique": sorted(symbols.unique),
        "mutable": sorted(s.name for s in data if s.kind == TLS or image.is_mutable(s.address)),
        "forwards": forwards(soname, elf),
        "sentinel_users": sentinel_users(soname, elf),
    }


def ceilings() -> dict[str, object]:
    """The newest version of each family that a manylinux policy allows, from auditwheel."""
    policies = importlib.resources.files("auditwheel") / "policy/manylinux-policy.json"
    found: dict[str, dict[str, str]] = {}
    for policy in json.loads(policies.read_text()):
        for machine, families in policy["symbol_versions"].items():
            newest: dict[str, tuple[Version, str]] = {}
            for name in (f"{key}_{text}" for key, texts in families.items() for text in texts):
                family, _, number = name.rpartition("_")
                if not re.fullmatch(r"[\d.]+", number):
                    family, number = name, "0"
                candidate = Version(number), name
                newest[family] = max(newest.get(family, candidate), candidate)
            allowed = (name for _, name in newest.values() if not name.startswith("GLIBC_"))
            glibc = policy["name"].removeprefix("manylinux_").replace("_", ".")
            found.setdefault(machine, {})[glibc] = " ".join(sorted(allowed))
    return dict(found)


def main(folder: Path) -> None:
    facts = {name: describe(name, read(folder / name)) for name in LIBRARIES}
    facts[C_LIBRARY] = {"exports": exports(read(folder / C_LIBRARY), read(folder / "libm.so.6"))}
    facts[MUSL] = {"exports": exports(read(folder.with_name("x86_64-linux-musl") / "libc.so"))}
    for name in EXPORTS_ONLY:
        elf = read(folder / name)
        needed = [need for need in elf.needed if need in EXPORTS_ONLY]
        facts[name] = {"needed": needed, "exports": exports(elf)}
    facts["ceilings"] = ceilings()
    for name, content in facts.items():
        (OUTPUT / f"{name}.json").write_text(json.dumps(content, indent=0) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
