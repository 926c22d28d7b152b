"""The functions that a package's Python may ask a library for, as with ctypes."""

import re

from packaging_tool.inputs.folder import read_source
from packaging_tool.inputs.model import Input
from packaging_tool.model.python.source.inventory import calls_the_loader

_ATTRIBUTE_OR_STRING = re.compile(r"[.'\"]([A-Za-z_]\w*)", re.ASCII)


def names_asked_for(source: Input, package: str) -> frozenset[str]:
    """Every attribute and quoted name in a top-level package, if it opens any library.

    One module opens the library and others use its handle, so all of them are searched.
    """
    texts = _texts(source, package)
    if not any(map(calls_the_loader, texts)):
        return frozenset()
    return frozenset(_ATTRIBUTE_OR_STRING.findall(b"\n".join(texts).decode(errors="replace")))


def _texts(source: Input, package: str) -> list[bytes]:
    if source.import_root and not source.sources:  # a recorded run has read no Python
        paths = (source.import_root / package).rglob("*.py")
        return [read_source(path) for path in paths if path.is_file()]
    own = (text for location, text in source.sources.items() if location.startswith(f"{package}/"))
    return [text.read() for text in own]
