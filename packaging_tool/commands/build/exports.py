"""Hide a file's static LLVM, but for the symbols that are asked for."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping, Sequence

from packaging_tool.base.wording import demangled
from packaging_tool.known.catalogue import libraries

from .targets import Kind, Target


def matching_exports(names: Sequence[str], patterns: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        if "::" in pattern:
            found.update(name for name in names if fnmatch.fnmatchcase(demangled(name), pattern))
        else:
            found.update(fnmatch.filter(names, pattern))
    return found


def version_script(target: Target, kept: Collection[str], hidden: Collection[str]) -> str:
    """It also keeps the target's `exports`, and hides whatever is in LLVM's namespaces."""
    plain = [name for name in target.exports if "::" not in name]
    exported = [*plain]
    exported += [f'extern "C++" {{ {name}; }}' for name in target.exports if name not in plain]
    exported += [f'"{name}"' for name in sorted(kept)]
    if target.kind is Kind.EXTENSION:
        exported, local = ["PyInit_*", "PyModExport_*", *exported], ["*"]
    else:
        with_copies = (library for library in libraries().values() if library.copy)
        globs = (glob for library in with_copies for glob in library.linker_globs)
        local = [glob for glob in globs if glob not in plain]
        local += [f'"{name}"' for name in sorted(hidden)]
    lines = ["{"]
    if exported:
        lines += ["  global:", *(f"    {name};" for name in exported)]
    return "\n".join([*lines, "  local:", *(f"    {name};" for name in local), "};", ""])


def linker_script(wanted: Collection[str], aliases: Mapping[str, str]) -> str:
    """Links symbols in though the file's own code may not use them, and gives some an alias."""
    lines = [f"EXTERN({name})" for name in sorted(wanted)]
    lines += [f'"{aliases[name]}" = "{name}";' for name in sorted(aliases)]
    return "".join(f"{line}\n" for line in lines)
