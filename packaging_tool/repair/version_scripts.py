"""The linker version script that does at build time what a seal does afterwards."""

import fnmatch
import re

from .seals import Seal

_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*", re.ASCII)  # anything else could break out of the script

HOW_TO_PASS = """\
Pass a script to the link of its file:
  CMake       target_link_options(TARGET PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/SCRIPT")
  setuptools  Extension(..., extra_link_args=["-Wl,--version-script=SCRIPT"])
  Meson       link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'SCRIPT']
  Bazel       linkopts = ["-Wl,--version-script=$(location SCRIPT)"], additional_linker_inputs = ["SCRIPT"]
"""  # noqa: E501


def script_name(seal: Seal) -> str:
    return (
        re.sub(r"[^\w.-]", "_", seal.file.name.replace("/", "."), flags=re.ASCII).lstrip(".-")
        + ".map"
    )


def version_script(seal: Seal) -> str:
    # Patterns keep working when the next build has new symbols.
    globs = sorted(glob for library in seal.libraries for glob in library.linker_globs)
    covered = re.compile("|".join(map(fnmatch.translate, globs)) or "$^")
    staying = seal.file.symbols.exports.keys() - seal.local
    kept = [*seal.file.entry_points, *sorted(filter(covered.match, staying))]
    local = [
        *globs,
        *filter(_SYMBOL.fullmatch, sorted(n for n in seal.local if not covered.match(n))),
    ]
    lines = ["{"]
    if seal.protected:
        lines.insert(
            0, "/* Also link with -Wl,-Bsymbolic: a script cannot make a symbol protected. */"
        )
    for title, names in (("global", list(filter(_SYMBOL.fullmatch, kept))), ("local", local)):
        lines += [f"  {title}:", *(f"    {name};" for name in names)] if names else []
    return "\n".join([*lines, "};", ""])
