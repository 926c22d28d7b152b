"""Which inputs can be installed together, and so share a process."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..errors import InputError
from .model import Binary, Input, Role

MOST_COMBINATIONS = 256
_DEFAULT_PYTHON = "cp311"
_VERSIONED = re.compile(r"([a-z]+)3(\d+)")
_MODULE_TAG = re.compile(r"\.(?:cpython-(3\d+t?)|pypy(3\d+))[a-z]*-[^.]*\.so$")
_LINUX = re.compile(r"(manylinux(?:1|20\d\d|_\d+_\d+)|musllinux_\d+_\d+|linux)_(.+)")


@dataclass(frozen=True, eq=False)
class Environment:
    """One installation: inputs for one Python on one kind of machine."""

    inputs: tuple[Input, ...]
    binaries: tuple[Binary, ...]
    sources: Mapping[str, Callable[[], bytes]]
    aliases: Mapping[str, Binary]
    python: tuple[int, int]
    uses_musl: bool

    @functools.cached_property
    def files(self) -> dict[str, Binary]:
        """Binaries by location. The first input wins, as main inputs come first."""
        return {**self.aliases, **{file.location: file for file in reversed(self.binaries)}}

    def with_replaced(self, changes: Mapping[Binary, Binary]) -> "Environment":
        """The same installation with some files changed: the base of every "what if?"."""
        return replace(
            self,
            binaries=tuple(changes.get(binary, binary) for binary in self.binaries),
            aliases={name: changes.get(file, file) for name, file in self.aliases.items()},
        )


def environments(inputs: list[Input]) -> list[Environment]:
    found: dict[tuple[Input, ...], str] = {}
    pythons = sorted({python for item in inputs for python in _exact_pythons(item)})
    # A stable-ABI wheel that fits none of the others still needs a Python of its own.
    pythons += sorted({python for item in inputs for python, _, _ in item.tags})
    systems = sorted({system for item in inputs for system in _systems(item)})
    for python, system in itertools.product(pythons or [""], systems or [("", "")]):
        fitting = [item for item in inputs if _fits(item, python, system)]
        for choice in _one_build_of_each(fitting):
            if any(item.role is Role.MAIN for item in choice):
                found.setdefault(choice, python)
    largest = [one for one in found if not any(set(one) < set(other) for other in found)]
    return [
        part
        for choice in largest
        for together, tags in _split_by_python(choice, found[choice])
        for part in _split_by_abi(together, found[choice], tags)
    ]


def _exact_pythons(item: Input) -> set[str]:
    return {
        python + ("t" if abi.endswith("t") else "")
        for python, abi, _ in item.tags
        if abi != "none" and not abi.startswith("abi3")
    }


def _systems(item: Input) -> set[tuple[str, str]]:
    """(machine, C library); the library is empty where the tag does not tell."""
    systems = set()
    for _, _, platform in item.tags:
        if match := _LINUX.fullmatch(platform):
            systems.add((match[2], {"many": "glibc", "musl": "musl"}.get(match[1][:4], "")))
        elif platform != "any":
            systems.add((platform, ""))
    return systems


def _fits(item: Input, python: str, system: tuple[str, str]) -> bool:
    systems = _systems(item)
    if systems and system not in systems and (system[0], "") not in systems:
        return False
    if exact := _exact_pythons(item):
        return python in exact
    wanted = _VERSIONED.match(python)
    for tag, abi, _ in item.tags:
        oldest = _VERSIONED.fullmatch(tag)
        if not oldest or tag == python:
            return True
        if wanted and oldest[1] in ("py", wanted[1]) and int(oldest[2]) <= int(wanted[2]):
            return abi != "abi3" or not python.endswith("t")
    return not item.tags


def _one_build_of_each(inputs: list[Input]) -> Iterator[tuple[Input, ...]]:
    builds: dict[str, list[Input]] = {}
    for item in inputs:
        others = builds.setdefault(item.distribution, [])
        if not others or others[0].role is item.role:  # a main wheel replaces a neighbour
            others.append(item)
    if math.prod(map(len, builds.values())) > MOST_COMBINATIONS:
        raise InputError(
            f"the wheels combine into more than {MOST_COMBINATIONS} installations for one "
            "Python; pass fewer versions of each distribution"
        )
    return itertools.product(*builds.values())


def _module_python(binary: Binary) -> str:
    match = _MODULE_TAG.search(binary.location)
    return "" if not match else f"cp{match[1]}" if match[1] else f"pp{match[2]}"


def _split_by_python(
    inputs: tuple[Input, ...], python: str
) -> Iterator[tuple[tuple[Input, ...], set[str]]]:
    """Where a wheel pins the Python, modules for other Pythons do not meet all of the inputs."""
    held = {item: set(map(_module_python, item.binaries)) - {""} for item in inputs}
    tags = set[str]().union(*held.values())
    if len(inputs) == 1 or python not in tags or not any(map(_exact_pythons, inputs)):
        yield inputs, tags
        return
    yield inputs, {python}
    for tag in sorted(tags - {python}):
        yield tuple(item for item in inputs if tag in held[item]), {tag}


def _split_by_abi(
    inputs: tuple[Input, ...], python: str, wanted: set[str]
) -> Iterator[Environment]:
    """One input may hold files for several machines or Pythons, which never meet."""
    main = [item for item in inputs if item.role is Role.MAIN]
    replaced = {item.distribution for item in main}
    replaced.update(owner for item in main for owner in item.owners.values())
    taken = {binary.location for item in main for binary in item.binaries}
    binaries = [
        binary
        for item in inputs
        for binary in item.binaries
        if item.role is Role.MAIN
        or (binary.distribution not in replaced and binary.location not in taken)
    ]
    sources = {
        location: read
        for item in reversed(inputs)
        for location, read in item.sources.items()
        if item.role is Role.MAIN or item.owners.get(location) not in replaced
    }
    judged = [binary for binary in binaries if binary.role is Role.MAIN]
    for abi in sorted({binary.elf.abi for binary in judged}):
        same_abi = [binary for binary in binaries if binary.elf.abi == abi]
        tags = {_module_python(binary) for binary in judged if binary.elf.abi == abi} - {""}
        for tag in sorted(tags & wanted) or sorted(wanted & {python}) or [""]:
            chosen = tuple(
                file for file in same_abi if not tag or _module_python(file) in ("", tag)
            )
            kept = set(chosen)
            version = _VERSIONED.match(tag or python) or _VERSIONED.match(_DEFAULT_PYTHON)
            assert version
            libraries = {library for item in main for _, library in _systems(item)}
            yield Environment(
                inputs,
                chosen,
                sources,
                {at: file for item in inputs for at, file in item.aliases.items() if file in kept},
                (3, int(version[2])),
                "musl" in libraries
                or ("glibc" not in libraries and any(file.elf.uses_musl for file in chosen)),
            )
