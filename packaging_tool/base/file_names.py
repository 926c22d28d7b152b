"""What a library's file name says."""

import re
from typing import NamedTuple

_AUDITWHEEL_HASHES = re.compile(r"(-[0-9a-f]{8})+(?=\.)")
_VERSION = re.compile(r"(?<=\.so)(\.\w+)+$|[-.]r?\d+(\.\d+)+(\.dev)?(?=\.so)")
_MODULE = re.compile(
    r"(?P<stem>(?:.*/)?[^./]+)(?:\.(?P<abi>(?:cpython-|abi3|pypy|graalpy)[^./]*))?\.so"
)


class ModuleFile(NamedTuple):
    """The name of a file that some Python would import."""

    stem: str  # with its folders
    abi: str  # as in `cpython-312-x86_64-linux-gnu` or `abi3`; empty for a plain `.so`

    @property
    def key(self) -> str:
        return self.stem.removesuffix("/__init__")


def module_file(path: str) -> ModuleFile | None:
    match = _MODULE.fullmatch(path)
    return ModuleFile(match["stem"], match["abi"] or "") if match else None


def has_a_python_suffix(path: str) -> bool:
    module = module_file(path)
    return bool(module and module.abi)


def without_hashes(name: str) -> str:
    """A library's name before auditwheel gave it one of its own."""
    return _AUDITWHEEL_HASHES.sub("", name)


def library_stem(name: str) -> str:
    """`libz` for `libz.so.1` and for `libz-1a2b3c4d.so.1.3`."""
    return without_hashes(name).partition(".so")[0]


def stable_name(file: str) -> str:
    """A file's name without what changes between Pythons, rebuilds and releases."""
    module = module_file(file)
    return _VERSION.sub("", without_hashes(f"{module.stem}.so" if module else file))
