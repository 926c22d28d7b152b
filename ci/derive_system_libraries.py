"""Write packaging_tool/libraries/system/*.json from this machine's libraries.

Run on x86-64 Debian 12: `python ci/derive_system_libraries.py /usr/lib/x86_64-linux-gnu`.
"""

import json
import sys
from pathlib import Path

from packaging_tool.elf.code.calls import CallGraph
from packaging_tool.elf.file import ElfFile, read_elf
from packaging_tool.elf.symbols import TLS
from packaging_tool.libraries.catalogue import stateful_part
from packaging_tool.loader.system import C_LIBRARY, is_c_library

OUTPUT = Path(__file__).parents[1] / "packaging_tool/libraries/system"
LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libexpat.so.1")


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
            if targets := sorted(one for one in called if stateful_part(soname, one) == part):
                found[name] = targets
    return found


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
    }


def main(folder: Path) -> None:
    facts = {name: describe(name, read(folder / name)) for name in LIBRARIES}
    facts[C_LIBRARY] = {"exports": exports(read(folder / C_LIBRARY), read(folder / "libm.so.6"))}
    for name, content in facts.items():
        (OUTPUT / f"{name}.json").write_text(json.dumps(content, indent=0) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
