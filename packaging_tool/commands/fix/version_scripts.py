"""The linker version script that does at build time what a repair does afterwards."""

import fnmatch
import re

from .visibility import VisibilityChange

_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*", re.ASCII)  # anything else could break out of the script


def script_name(change: VisibilityChange) -> str:
    return (
        re.sub(r"[^\w.-]", "_", change.file.name.replace("/", "."), flags=re.ASCII).lstrip(".-")
        + ".map"
    )


def version_script(change: VisibilityChange) -> str:
    # Patterns keep working when the next build has new symbols.
    globs = sorted(glob for library in change.libraries for glob in library.linker_globs)
    covered = re.compile("|".join(map(fnmatch.translate, globs)) or "$^")
    staying = change.file.symbols.exports.keys() - change.hidden
    kept = list(filter(_SYMBOL.fullmatch, sorted(filter(covered.match, staying))))
    if change.file.entry_points:
        kept[:0] = ["PyInit_*", "PyModExport_*"]
    local = [
        *globs,
        *filter(_SYMBOL.fullmatch, sorted(n for n in change.hidden if not covered.match(n))),
    ]
    lines = ["{"]
    if change.protected:
        lines.insert(
            0, "/* Also link with -Wl,-Bsymbolic: a script cannot make a symbol protected. */"
        )
    for title, names in (("global", kept), ("local", local)):
        if names:
            lines += [f"  {title}:", *(f"    {name};" for name in names)]
    return "\n".join([*lines, "};", ""])
