"""What a library's file name says."""

import re

_AUDITWHEEL_HASHES = re.compile(r"(-[0-9a-f]{8})+(?=\.)")
_PYTHON_OR_VERSION = re.compile(
    r"\.(cpython-|abi3|pypy|graalpy)[^./]*(?=\.so$)"
    r"|(?<=\.so)(\.\w+)+$"
    r"|[-.]r?\d+(\.\d+)+(\.dev)?(?=\.so)"
)


def without_hashes(name: str) -> str:
    """A library's name before auditwheel gave it one of its own."""
    return _AUDITWHEEL_HASHES.sub("", name)


def library_stem(name: str) -> str:
    """`libz` for `libz.so.1` and for `libz-1a2b3c4d.so.1.3`."""
    return without_hashes(name).partition(".so")[0]


def stable_name(file: str) -> str:
    """A file's name without what changes between Pythons, rebuilds and releases."""
    return _PYTHON_OR_VERSION.sub("", without_hashes(file))
