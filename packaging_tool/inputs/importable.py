"""Which Pythons find an extension module by its suffix, and can start it."""

import re

from packaging_tool.base.file_names import module_file

from .model import Binary
from .targets import Platform, Python

_PINNED = re.compile(
    r"(?:cpython-(?P<cp>3\d+t?)|pypy(?P<pp>3\d+))(?P<flags>[a-z]*)(?:-(?P<rest>.*))?"
)
_FIRST_NAMING_MUSL = (3, 11)  # an older CPython may call musl "gnu"
_FIRST_WITH_EXPORT_HOOKS = (3, 15)  # which also brings `abi3t`, and `abi3` with a machine
# How CPython names each machine in a suffix.
_TRIPLETS = {
    "i686": "i386-linux-{libc}",
    "armv7l": "arm-linux-{libc}eabihf",
    "ppc64": "powerpc64-linux-{libc}",
    "ppc64le": "powerpc64le-linux-{libc}",
}


def python_tag_of(file: Binary) -> str:
    """The one Python that the file's suffix names, as in `cp313t`; '' if it names none."""
    module = module_file(file.file_name)
    pinned = _PINNED.fullmatch(module.abi) if module else None
    if not pinned:
        return ""
    return f"cp{pinned['cp']}" if pinned["cp"] else f"pp{pinned['pp']}"


def can_import(python: Python, platform: Platform, file: Binary) -> bool:
    return finds(python, platform, file) and can_start(python, file)


def can_start(python: Python, file: Binary) -> bool:
    """False if the file has only an entry point that this Python does not know."""
    has_only_hooks = all(name.startswith("PyModExport") for name in file.entry_points)
    return not file.entry_points or not has_only_hooks or python.version >= _FIRST_WITH_EXPORT_HOOKS


def finds(python: Python, platform: Platform, file: Binary) -> bool:
    module = module_file(file.file_name)
    if not module:
        return False
    if python.implementation == "pp":
        return python_tag_of(file) == python.tag or python.version < (3,)
    if python.implementation != "cp":
        return not python_tag_of(file)
    if pinned := _PINNED.fullmatch(module.abi):
        is_for_debugging = "d" in pinned["flags"] and "d" not in python.abi
        is_ours = python_tag_of(file) == python.tag and not is_for_debugging
        return is_ours and _is_its_triplet(python, platform, pinned["rest"])
    kind, _, triplet = module.abi.partition("-")
    if kind in ("", "abi3") and not triplet:
        return True
    is_new_enough = kind in ("abi3", "abi3t") and python.version >= _FIRST_WITH_EXPORT_HOOKS
    return is_new_enough and _is_its_triplet(python, platform, triplet)


def _is_its_triplet(python: Python, platform: Platform, triplet: str | None) -> bool:
    if not triplet or not platform.machine:
        return True
    names = ["gnu", "musl"]
    if platform.c_library == "glibc":
        names = ["gnu"]
    elif platform.c_library == "musl" and python.version >= _FIRST_NAMING_MUSL:
        names = ["musl"]
    pattern = _TRIPLETS.get(platform.machine, f"{platform.machine}-linux-{{libc}}")
    return triplet in (pattern.format(libc=name) for name in names)
