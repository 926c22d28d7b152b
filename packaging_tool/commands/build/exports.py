"""Hide a file's static LLVM, but for the symbols that its `exports` name."""

import fnmatch
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging_tool.base.wording import demangled
from packaging_tool.inputs.build_trees.objects import archive_index
from packaging_tool.known.catalogue import libraries

from .targets import Kind, Target


@dataclass(frozen=True)
class Hiding:
    """What the linker needs to be told."""

    version_script: str
    excluded: list[str]  # the file names of archives that export nothing
    wanted: list[str]  # symbols to link in, though the file's own code may not use them


def hiding(target: Target, archives: Sequence[str], borrowed: set[str], own: set[str]) -> Hiding:
    """`borrowed` is what dependents need of the file, and `own` what its objects define."""
    excluded, wanted, hidden = [], [], []
    for archive in archives:
        names = archive_index(Path(archive)) if target.exports or borrowed else []
        kept = _matching(names, target.exports) | borrowed.intersection(names)
        if kept:
            wanted += sorted(kept)
            hidden += [name for name in names if name not in kept]
        else:
            # Not all of LLVM's symbols have names that a pattern can tell.
            excluded.append(posixpath.basename(archive))
    lent = sorted(borrowed & (own | set(wanted)))
    return Hiding(_version_script(target, hidden, lent), excluded, wanted)


def _matching(names: list[str], patterns: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        if "::" in pattern:
            found.update(name for name in names if fnmatch.fnmatchcase(demangled(name), pattern))
        else:
            found.update(fnmatch.filter(names, pattern))
    return found


def _version_script(target: Target, hidden_names: list[str], lent: list[str]) -> str:
    plain = [name for name in target.exports if "::" not in name]
    kept = [f"    {name};" for name in plain]
    kept += [f'    extern "C++" {{ {name}; }};' for name in target.exports if name not in plain]
    kept += [f'    "{name}";' for name in lent]
    if target.kind is Kind.EXTENSION:
        kept, hidden = ["    PyInit_*;", "    PyModExport_*;", *kept], ["*"]
    else:
        hidden = [
            glob
            for library in libraries().values()
            if library.copy
            for glob in library.linker_globs
        ]
        hidden = [glob for glob in hidden if glob not in plain]
        hidden += [f'"{name}"' for name in dict.fromkeys(hidden_names)]
    lines = ["{", *(["  global:", *kept] if kept else []), "  local:"]
    return "\n".join([*lines, *(f"    {glob};" for glob in hidden), "};", ""])
