"""The functions that a package may ask a library for by name, with ctypes or `dlsym`."""

import os
import re

from packaging_tool.elf.names import common
from packaging_tool.inputs.folder import read_source
from packaging_tool.inputs.model import Binary, Input
from packaging_tool.known.catalogue import library_of, matches
from packaging_tool.model.python.plan import Plan
from packaging_tool.model.python.source.inventory import calls_the_loader

_ATTRIBUTE_OR_STRING = re.compile(r"[.'\"]([A-Za-z_]\w*)", re.ASCII)


def looked_up_by_name(plan: Plan, file: Binary, mentioned: set[str]) -> set[str]:
    """The file's C functions that code which calls the loader names, or that are `mentioned`."""
    exports = file.symbols.exports
    names = common(plan.loader_words, exports)
    # A word such as "deflate", far from the loader's call, is hardly meant for a linked-in zlib.
    names.update(filter(may_be_its_api, common(mentioned, exports)))
    functions = {name for name in names if not file.symbols.definition(name).is_data}
    return functions.difference(file.entry_points)


def may_be_its_api(name: str) -> bool:
    """Whether an export is its file's own, or of a C API that files are built to pass on."""
    library = library_of(name)
    return not library or matches(library.c_api, name)


def mentioned_in(source: Input, package: str) -> set[str]:
    """The attributes and quoted names in a top-level package, if it opens any library.

    One module opens a library and others use its handle, so all of them are searched.
    """
    texts = _python_of(source, package)
    if not any(map(calls_the_loader, texts)):
        return set()
    return set(_ATTRIBUTE_OR_STRING.findall(b"\n".join(texts).decode(errors="replace")))


def _python_of(source: Input, package: str) -> list[bytes]:
    if source.import_root and not source.sources:  # a recorded run has read no Python
        paths = (source.import_root / package).rglob("*.py")
        return [read_source(path) for path in paths if path.is_file() and os.access(path, os.R_OK)]
    own = (text for location, text in source.sources.items() if location.startswith(f"{package}/"))
    return [text.read() for text in own]
