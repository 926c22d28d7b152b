"""A wheel's tag promises a system or a Python on which it cannot load."""

import re
from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.wording import some
from packaging_tool.inputs.environments import python_tag_of
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.inputs.tags import (
    ABIS,
    fits_python,
    is_pinned,
    oldest_glibc,
    promised_abis,
    pythons,
    systems,
)
from packaging_tool.known.system import (
    GLIBC_MARKERS,
    MODULE_PLATFORMS,
    is_system_library,
    system_facts,
)

RULE = Rule("wrong-tag")

_NUMBERED = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_(\d+(?:\.\d+)*)")
_SUFFIX = re.compile(r"\.cpython-3(?P<minor>\d+)(?P<flags>[a-z]*)-(?P<platform>[^.]+)\.so$")
_FIRST_NAMING_MUSL = 11  # an older CPython 3 may call musl "gnu"


def check(context: Context) -> Iterator[Problem]:
    environment = context.scenarios.environment
    for wheel in environment.inputs:
        if wheel.wheel and wheel.role is Role.MAIN and environment.is_promised:
            yield from _newer_systems(context, wheel)
            yield from _other_pythons(wheel)


def _newer_systems(context: Context, wheel: Input) -> Iterator[Problem]:
    glibc = oldest_glibc(wheel)
    if not glibc:
        return
    policy = "manylinux_{}_{}".format(*glibc)
    bundled = {file.elf.soname for file in wheel.binaries}
    for file in (file for file in context.files if file.source is wheel):
        ceilings = _ceilings(glibc, file)
        needs = (
            versions
            for name, versions in file.elf.needed_versions.items()
            if is_system_library(name) and name not in bundled
        )
        names = sorted(
            (name for versions in needs for name in versions if _is_past(name, ceilings)),
            key=lambda name: (name.startswith("GLIBC_"), _number(name)),
            reverse=True,
        )
        if file.elf.uses_musl:
            names = ["musl"]
        if not names:
            continue
        is_loaded = file in context.scenarios.reached
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            only_if=[] if is_loaded else [Doubt(f"something loads {file}")],
            what=f"the wheel is tagged {policy}, but on such a system version {names[0]} "
            "is not found",
            fix=f"build it in the {policy} image, or give it the tag that `auditwheel show` names",
            files={file: f"needs {', '.join(names)}"},
            cause=(wheel.distribution, policy),
            names=names,
        )


def _ceilings(glibc: tuple[int, int], file: Binary) -> dict[str, tuple[int, ...]]:
    """The newest version of each family that every system with that glibc has."""
    machine = next((name for name, abi in ABIS.items() if abi == file.elf.abi), "")
    policies = {
        _number(f"GLIBC_{name}"): names
        for name, names in system_facts("ceilings").get(machine, {}).items()
    }
    # Between two policies, the later one is the bound that surely holds.
    nearest = min((version for version in policies if version >= glibc), default=None)
    names = policies[nearest].split() if nearest else []
    return {name.partition("_")[0]: _number(name) for name in names} | {"GLIBC": glibc}


def _number(name: str) -> tuple[int, ...]:
    match = _NUMBERED.fullmatch(name)
    text = match[2] if match else GLIBC_MARKERS.get(name, "0")
    return tuple(map(int, text.split(".")))


def _is_past(name: str, ceilings: dict[str, tuple[int, ...]]) -> bool:
    ceiling = ceilings.get(name.partition("_")[0])
    return ceiling is not None and _number(name) > ceiling


def _other_pythons(wheel: Input) -> Iterator[Problem]:
    pinned = {tag.abi.rstrip("mu") for tag in wheel.tags}
    variants: dict[str, list[Binary]] = {}
    for file in wheel.binaries:
        key = file.location.removesuffix(file.file_name) + file.file_name.partition(".")[0]
        if file.entry_points and all(map(str.isidentifier, key.split("/"))):
            variants.setdefault(key, []).append(file)
    for key, builds in variants.items():
        if f"{key}.py" in wheel.sources:
            continue
        files = [file for file in builds if not _is_misnamed(wheel, file)]
        if not files:
            yield _hidden_by_its_suffix(wheel, key, builds)
            continue
        served = set(map(python_tag_of, files))
        if served == pinned or "" in served:
            continue
        if unserved := [tag for tag in _admitted(wheel) if tag not in served]:
            yield Problem(
                rule=RULE,
                # With a build for each of today's Pythons, only later ones are left out.
                harm=Harm.STOPS if len(served) == 1 else Harm.RISKY,
                what=f"the wheel's tag admits {some(unserved)}, which cannot import "
                f"{files[0].file_name}: No module named '{key.replace('/', '.')}'",
                fix="tag the wheel for the Python that it was built with, or build the module for "
                "the limited API and name it `.abi3.so`",
                files={file: f"can be imported only by {python_tag_of(file)}" for file in files},
                cause=(wheel.distribution, *unserved),
                names=unserved,
            )


def _is_misnamed(wheel: Input, file: Binary) -> bool:
    """Whether a module for the tag's machine has the suffix of another system or a debug build."""
    suffix = _SUFFIX.search(file.file_name)
    if not suffix or file.elf.abi not in promised_abis(wheel):
        return False
    if "d" in suffix["flags"] and not any("d" in tag.abi for tag in wheel.tags):
        return True
    platforms: set[str] = set()
    for machine, c_library in systems(wheel):
        names = ["gnu", "musl"]
        if c_library == "glibc":
            names = ["gnu"]
        elif c_library == "musl" and int(suffix["minor"]) >= _FIRST_NAMING_MUSL:
            names = ["musl"]
        platforms |= {MODULE_PLATFORMS.get(machine, "").format(libc=name) for name in names}
    return suffix["platform"] not in platforms


def _hidden_by_its_suffix(wheel: Input, key: str, files: list[Binary]) -> Problem:
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        what=f"no Python that the wheel's tag admits looks for {files[0].file_name}: "
        f"No module named '{key.replace('/', '.')}'",
        fix="name the module with the `EXT_SUFFIX` of the Python that it is built for, and not "
        "that of the Python that runs the build",
        files=dict.fromkeys(files, "has the suffix of another system or kind of Python"),
        cause=(wheel.distribution, "suffix"),
    )


def _admitted(wheel: Input) -> list[str]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # which is slow to import

    try:
        allowed = SpecifierSet(wheel.requires_python)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    fitting = (python for python in pythons([wheel]) if fits_python(wheel, python))
    return [
        python.tag
        for python in fitting
        if python.version >= (3, 5)
        and allowed.contains("{}.{}.99".format(*python.version))
        and (is_pinned(wheel) or not python.tag.endswith("t"))
    ]
