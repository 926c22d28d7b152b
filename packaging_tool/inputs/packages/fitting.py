"""Which requirements and which wheels an installer takes for a target."""

import functools
import platform
import re
import sys
from collections.abc import Iterable, Iterator

from packaging import tags

from packaging_tool.inputs.tags import LEGACY_GLIBCS, tags_of
from packaging_tool.inputs.targets import Target

from .index import Index
from .releases import File

_IMPLEMENTATIONS = {
    "cp": ("cpython", "CPython"),
    "pp": ("pypy", "PyPy"),
    "graalpy": ("graalpy", "GraalVM"),
}
_ANY_LATER = 99  # a minor or patch version


def full_version(target: Target, index: Index) -> str:
    """As it was stated; or else this Python's; or else with the latest patch level."""
    short = "{}.{}".format(*target.python.version)
    if stated := re.match(rf"{re.escape(short)}\.\d+", index.python_version):
        return stated[0]
    if target.python.version == sys.version_info[:2] and not index.python_version:
        return f"{short}.{sys.version_info.micro}"
    return f"{short}.{_ANY_LATER}"


def marker_values(target: Target, index: Index) -> dict[str, str]:
    kind, version = target.python.implementation, full_version(target, index)
    name, title = _IMPLEMENTATIONS.get(kind, (kind, kind))
    return {
        "implementation_name": name,
        "implementation_version": version,
        "os_name": "posix",
        "platform_machine": target.platform.machine,
        "platform_python_implementation": title,
        "platform_release": platform.release() if sys.platform == "linux" else "6",
        "platform_system": "Linux",
        "python_full_version": version,
        "python_version": version.rpartition(".")[0],
        "sys_platform": "linux",
    }


def best_wheel(wheels: Iterable[File], target: Target) -> File | None:
    ranks = _ranks(target)

    def preference(wheel: File) -> tuple[int, int]:
        stem = wheel.name.removesuffix(".whl")
        build = re.match(r"[^-]+-[^-]+-(\d+)", stem)
        best = max(ranks.get(tag, 0) for tag in (*tags_of(stem), None))
        return best, int(build[1]) if build else 0

    return max((wheel for wheel in wheels if preference(wheel)[0]), key=preference, default=None)


@functools.cache
def _ranks(target: Target) -> dict[tags.Tag | None, int]:
    """The higher, the better."""
    python, places = target.python, list(_platform_tags(target))
    interpreter = python.tag.removesuffix("t")
    if python.implementation == "cp":
        own = tags.cpython_tags(python.version, [python.abi], places)
    else:
        own = tags.generic_tags(interpreter, [python.abi], places)
    supported = [*own, *tags.compatible_tags(python.version, interpreter, places)]
    return {tag: rank for rank, tag in enumerate(reversed(supported), 1)}


def _platform_tags(target: Target) -> Iterator[str]:
    machine, c_library = target.platform
    if c_library == "musl":
        yield from (f"musllinux_1_{minor}_{machine}" for minor in (2, 1))
    else:
        legacy = {version[1]: name for name, version in LEGACY_GLIBCS.items()}
        for minor in range(int(target.glibc.partition("_")[2] or _ANY_LATER), 4, -1):
            yield f"manylinux_2_{minor}_{machine}"
            if minor in legacy:
                yield f"{legacy[minor]}_{machine}"
    yield f"linux_{machine}"
