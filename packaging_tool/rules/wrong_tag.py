"""A wheel's tag promises a system or a Python on which it cannot load."""

import functools
import re
from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import module_file
from packaging_tool.base.wording import some
from packaging_tool.inputs.importable import can_import, finds, python_tag_of
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.inputs.tags import (
    fits_python,
    is_pinned,
    machine_of,
    oldest_glibc,
    platforms,
    pythons,
)
from packaging_tool.inputs.targets import Platform, Python
from packaging_tool.known.system import (
    GLIBC_MARKERS,
    is_system_library,
    system_facts,
)

RULE = Rule("wrong-tag")

_NUMBERED = re.compile(r"(.+)_(\d+(?:\.\d+)*)")
# The versions that an old system surely lacks. The policy only does not promise the others.
_OF_THE_TOOLCHAIN = ("GLIBC", "CXXABI", "GCC", "musl")


def check(context: Context) -> Iterator[Problem]:
    environment = context.scenarios.environment
    for wheel in environment.inputs:
        if wheel.role is not Role.MAIN or not environment.is_promised:
            continue
        if not environment.system:  # on one that is named, a missing version fails its load
            yield from _newer_systems(context, wheel)
        if wheel.wheel:
            yield from _other_pythons(wheel)


def not_installable(wheel: Input, place: str, is_the_python: bool) -> Problem:
    """No wheel of a distribution suits a system that was named."""
    fix = "install that Python there" if is_the_python else "choose an image that suits it"
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        what=f"{wheel.label} cannot be installed on {place}",
        fix=f"build a wheel for that, or {fix}",
        names=[wheel.distribution],
        cause=(wheel.distribution, place),
        inputs=[wheel.label],
    )


def _newer_systems(context: Context, wheel: Input) -> Iterator[Problem]:
    glibc = oldest_glibc(wheel)
    if not glibc:
        return
    policy = "manylinux_{}_{}".format(*glibc)
    promise = "the wheel is tagged"
    fix = f"build it in the {policy} image, or give it the tag that `auditwheel show` names"
    if not wheel.wheel:
        promise = "the packages are to run on"
        fix = "install them again with that `--platform`, and with `--only-binary :all:`"
    bundled = {file.elf.soname for file in wheel.binaries}
    for file in (file for file in context.files if file.source is wheel):
        ceilings = _ceilings(glibc, machine_of(file.elf.abi))
        needs = (
            versions
            for name, versions in file.elf.needed_versions.items()
            if is_system_library(name) and name not in bundled
        )
        names = sorted(
            (name for versions in needs for name in versions if _is_past(name, ceilings)),
            key=lambda name: (
                name.startswith("GLIBC_"),
                name.startswith(_OF_THE_TOOLCHAIN),
                _number(name),
            ),
            reverse=True,
        )
        if file.elf.uses_musl:
            names = ["musl"]
        if not names:
            continue
        doubts = [] if file in context.scenarios.reached else [Doubt(f"something loads {file}")]
        if not names[0].startswith(_OF_THE_TOOLCHAIN):
            doubts.append(Doubt("that system's library is as old as the policy allows"))
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            only_if=doubts,
            what=f"{promise} {policy}, but on such a system version {names[0]} is not found",
            fix=fix,
            files={file: f"needs {', '.join(names)}"},
            cause=(wheel.distribution, policy),
            names=names,
        )


@functools.cache
def _ceilings(glibc: tuple[int, int], machine: str) -> dict[str, tuple[int, ...]]:
    """The newest version of each family that every system with that glibc has."""
    known = system_facts("ceilings").get(machine, {})
    policies = {_number(f"GLIBC_{name}"): names.split() for name, names in known.items()}
    # Between two policies, the later one is the bound that surely holds.
    nearest = min((version for version in policies if version >= glibc), default=None)
    ceilings: dict[str, tuple[int, ...]] = {}
    if nearest:
        ceilings |= {_family(name): (-1,) for names in policies.values() for name in names}
        ceilings |= {_family(name): _number(name) for name in policies[nearest]}
    return ceilings | {"GLIBC": glibc}


def _family(name: str) -> str:
    if name in GLIBC_MARKERS:
        return "GLIBC"
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else name


def _number(name: str) -> tuple[int, ...]:
    match = _NUMBERED.fullmatch(name)
    text = match[2] if match else GLIBC_MARKERS.get(name, "0")
    return tuple(map(int, text.split(".")))


def _is_past(name: str, ceilings: dict[str, tuple[int, ...]]) -> bool:
    ceiling = ceilings.get(_family(name))
    return ceiling is not None and _number(name) > ceiling


def _other_pythons(wheel: Input) -> Iterator[Problem]:
    variants: dict[str, list[Binary]] = {}
    for file in wheel.binaries:
        module = module_file(file.location)
        if module and file.entry_points and all(map(str.isidentifier, module.stem.split("/"))):
            variants.setdefault(module.stem, []).append(file)
    places = platforms(wheel) or {Platform("")}
    fitting = [python for python in pythons([wheel]) if fits_python(wheel, python)]
    for stem, files in variants.items():
        if f"{stem}.py" in wheel.sources:
            continue
        others = [
            python
            for python in fitting
            if not any(can_import(python, place, file) for place in places for file in files)
        ]
        if others and (unserved := _admitted(wheel, others)):
            is_found = any(finds(unserved[0], place, file) for place in places for file in files)
            yield _not_importable(wheel, stem, files, unserved, is_found)


def _not_importable(
    wheel: Input, stem: str, files: list[Binary], unserved: list[Python], is_found: bool
) -> Problem:
    tags, named = [python.tag for python in unserved], set(map(python_tag_of, files))
    reason = f"No module named '{stem.replace('/', '.')}'"
    fix = (
        "tag the wheel for the Python that it was built with, or build the module for the "
        "limited API and name it `.abi3.so`"
    )
    evidence = {file: f"can be imported only by {python_tag_of(file)}" for file in files}
    if is_found:
        reason = "it has only the entry point of Python 3.15"
        fix = "define `PyInit_` too, or tag the wheel cp315"
        evidence = {file: f"exports only {file.entry_points[0]}" for file in files}
    elif "" in named or not named.isdisjoint(tags):
        fix = (
            "name the module with the `EXT_SUFFIX` of the Python that it is built for, and not "
            "that of the Python that runs the build"
        )
        evidence = dict.fromkeys(files, "has the suffix of another system or kind of Python")
    return Problem(
        rule=RULE,
        # With a build for each of today's Pythons, only later ones are left out.
        harm=Harm.RISKY if len(named) > 1 and not is_pinned(wheel) else Harm.STOPS,
        what=f"the wheel's tag admits {some(tags)}, which cannot import {files[0].file_name}: "
        f"{reason}",
        fix=fix,
        files=evidence,
        cause=(wheel.distribution, *tags),
        names=tags,
    )


def _admitted(wheel: Input, candidates: list[Python]) -> list[Python]:
    """Those of the Pythons on which an installer would take the wheel."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # which is slow to import

    own = wheel.distributions.get(wheel.distribution)
    try:
        allowed = SpecifierSet(own.requires_python if own else "")
    except InvalidSpecifier:
        allowed = SpecifierSet()
    return [
        python
        for python in candidates
        if python.version >= (3, 5)
        and allowed.contains("{}.{}.99".format(*python.version))
        and (is_pinned(wheel) or not python.tag.endswith("t"))
    ]
