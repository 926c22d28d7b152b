"""Where a wheel can be installed, by its tags."""

import functools
import re
from collections.abc import Collection
from pathlib import Path
from platform import machine as host_machine

from packaging import tags

from packaging_tool.elf.header import HEADER_BYTES, MalformedElfError, read_header

from .model import Input
from .prefixes import python_of
from .systems import System
from .targets import Platform, Python, Target

# The CPythons that a wheel for any Python is judged for, besides those that the inputs name.
_OLDEST, _NEWEST, _FIRST_FREE_THREADED = 8, 15, 13
_VERSIONED = re.compile(r"([a-z]+)(\d)(\d+)")
_LINUX = re.compile(r"(manylinux(?:1|20\d\d|_\d+_\d+)|musllinux_\d+_\d+|linux)_(.+)")
_C_LIBRARIES = {"many": "glibc", "musl": "musl"}
LEGACY_GLIBCS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
ABIS = {
    "x86_64": ("EM_X86_64", 64, "<"),
    "i686": ("EM_386", 32, "<"),
    "aarch64": ("EM_AARCH64", 64, "<"),
    "armv7l": ("EM_ARM", 32, "<"),
    "ppc64": ("EM_PPC64", 64, ">"),
    "ppc64le": ("EM_PPC64", 64, "<"),
    "s390x": ("EM_S390", 64, ">"),
    "riscv64": ("EM_RISCV", 64, "<"),
    "loongarch64": ("EM_LOONGARCH", 64, "<"),
}


def tags_of(file_stem: str) -> frozenset[tags.Tag]:
    parts = file_stem.split("-")
    has_build_number = len(parts) > 5 and parts[2][:1].isdigit()
    wanted = parts[3:6] if has_build_number else parts[2:5]  # a variant's label may follow
    try:
        return tags.parse_tag("-".join(wanted))
    except ValueError:
        return frozenset()


def pythons(inputs: Collection[Input]) -> list[Python]:
    minors = set(range(_OLDEST, _NEWEST + 1))
    found = {target.python for item in inputs for target in item.fetched_for}
    for tag in (tag for item in inputs for tag in item.tags):
        if match := _VERSIONED.fullmatch(tag.interpreter):
            version = int(match[2]), int(match[3])
            if not _fits_many(tag):
                found.add(Python(match[1], version, tag.abi))
            elif match[1] not in ("cp", "py") or version[0] == 2:
                found.add(Python(match[1].replace("py", "cp"), version, "none"))
            else:
                minors.add(version[1])
        elif tag.interpreter == "py2":
            found.add(Python("cp", (2, 7), "none"))
    for minor in minors:
        found.add(Python("cp", (3, minor), f"cp3{minor}"))
        if minor >= _FIRST_FREE_THREADED:
            found.add(Python("cp", (3, minor), f"cp3{minor}t"))
    return sorted(found)


def _fits_many(tag: tags.Tag) -> bool:
    return tag.abi in ("none", "abi3", "abi3t")


def is_pinned(item: Input) -> bool:
    return not all(map(_fits_many, item.tags))


@functools.cache
def _supported(python: Python) -> frozenset[tuple[str, str]]:
    interpreter, anywhere = python.tag.removesuffix("t"), ["any"]
    if python.implementation == "cp":
        own = tags.cpython_tags(python.version, [python.abi], anywhere)
    else:
        own = tags.generic_tags(interpreter, [python.abi], anywhere)
    others = tags.compatible_tags(python.version, interpreter, anywhere)
    return frozenset((tag.interpreter, tag.abi) for tag in (*own, *others))


def fits_python(item: Input, python: Python) -> bool:
    supported = _supported(python)
    return not item.tags or any((tag.interpreter, tag.abi) in supported for tag in item.tags)


def platforms(item: Input) -> set[Platform]:
    return {platform_of(tag.platform) for tag in item.tags if tag.platform != "any"}


def platform_of(platform_tag: str) -> Platform:
    if match := _LINUX.fullmatch(platform_tag):
        return Platform(match[2], _C_LIBRARIES.get(match[1][:4], ""))
    return Platform(platform_tag, "other")


def glibc_of(platform_tag: str) -> tuple[int, int] | None:
    match = _LINUX.fullmatch(platform_tag)
    policy = match[1] if match else ""
    if policy.startswith("manylinux_"):
        _, major, minor = policy.split("_")
        return int(major), int(minor)
    return LEGACY_GLIBCS.get(policy)


def promised_abis(item: Input, distribution: str = "") -> set[tuple[str, int, str]]:
    """The machines that a wheel, or a folder's distribution, is for. The rest is for this one."""
    machines = [platform.machine for platform in platforms(item)]
    if not item.wheel:
        machines = [target.platform.machine for target in installed_for(item, distribution)]
        stated = [platform.machine for platform in platforms(item)]
        machines = stated or list(filter(None, machines)) or [host_machine()]
    return {ABIS[machine] for machine in machines if machine in ABIS}


@functools.lru_cache(maxsize=1 << 12)
def installed_for(item: Input, distribution: str) -> list[Target]:
    """What must import a distribution: its folder's interpreter, or else what its tags admit."""
    own = item.distributions.get(distribution)
    stated = item if item.wheel or not own else Input("", tags=own.tags)
    wanted = platforms(item) or platforms(stated)  # a folder has tags if it is deployed elsewhere
    places = sorted(platform for platform in wanted if platform.c_library != "other")
    if is_pinned(item):
        stated, places = item, places or ([] if item.wheel else [Platform("")])
    if item.interpreter:
        machine = "" if platforms(item) else _machine_of_a_program(item.interpreter)
        places = [Platform(machine)] if machine else places or [Platform("")]
        return [Target(python_of(item.interpreter), platform) for platform in places]
    fitting = [python for python in pythons([stated]) if fits_python(stated, python)]
    return [Target(python, platform) for python in fitting for platform in places]


def _machine_of_a_program(program: Path) -> str:
    """'' if the program is not there, or is no ELF file."""
    try:
        with program.open("rb") as file:
            header = read_header(file.read(HEADER_BYTES))
    except (OSError, MalformedElfError):
        return ""
    return machine_of((header.machine, header.bits, header.order))


def machine_of(abi: tuple[str, int, str]) -> str:
    """A machine's name in a tag."""
    return next((name for name, known in ABIS.items() if known == abi), "")


@functools.lru_cache(maxsize=1 << 12)
def promised_system(wheel: Input) -> System:
    musls = (tag.platform.split("_")[1:3] for tag in wheel.tags if "musllinux_" in tag.platform)
    oldest = oldest_glibc(wheel) or min((tuple(map(int, musl)) for musl in musls), default=None)
    if not oldest:
        return System(label="a Linux that the tag does not name")
    return System(label="{}_{}_{}".format(policy_of(wheel), *oldest), oldest=oldest)


def oldest_glibc(item: Input) -> tuple[int, int] | None:
    """The oldest that a manylinux wheel says it runs on."""
    return min(filter(None, (glibc_of(tag.platform) for tag in item.tags)), default=None)


def policy_of(item: Input) -> str:
    """The policy by which a wheel's tag promises libraries; '' for a plain `linux` tag."""
    c_libraries = {platform.c_library for platform in platforms(item)}
    if c_libraries == {""}:
        return ""
    return "musllinux" if "musl" in c_libraries else "manylinux"


def share_a_python(first: Input, second: Input) -> bool:
    either = pythons([first, second])
    return any(fits_python(first, python) and fits_python(second, python) for python in either)


def are_builds_for_one_place(first: Input, second: Input) -> bool:
    """Whether some Python on some machine could install either."""
    either = platforms(first) | platforms(second) or {Platform("")}
    fitting = (fits_platform(first, place) and fits_platform(second, place) for place in either)
    return any(fitting) and share_a_python(first, second)


def fits_platform(item: Input, platform: Platform) -> bool:
    own = platforms(item)
    return not own or platform in own or Platform(platform.machine) in own


def is_for_another_loader(item: Input) -> bool:
    """macOS, Windows, Android and the like."""
    own = platforms(item)
    return bool(own) and all(platform.c_library == "other" for platform in own)
