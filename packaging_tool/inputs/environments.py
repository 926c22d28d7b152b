"""Which inputs can be installed together, and so share a process."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.elf.file import for_another_machine

from . import tags
from .importable import python_tag_of
from .metadata import Distribution
from .model import Binary, Input, Role, Source
from .prefixes import python_of
from .systems import System, this_machine
from .targets import Platform, Python

Choice = tuple[Input, ...]


@dataclass(eq=False)
class Environment:
    """One installation: inputs that run together on one kind of machine."""

    inputs: tuple[Input, ...]
    binaries: tuple[Binary, ...]
    sources: Mapping[str, Source]
    aliases: Mapping[str, Binary]
    pythons: tuple[tuple[int, int], ...]  # the versions that it may run under
    uses_musl: bool
    rejects: tuple[Binary, ...] = ()  # what the loader would find, and could not read
    is_promised: bool = True  # False for the files of another machine that an input has too
    system: System | None = None  # if the user has named one
    python_tag: str = ""  # as in `cp313t`, if only one Python can run it

    @functools.cached_property
    def files(self) -> dict[str, Binary]:
        """Binaries by location. The first input wins, as main inputs come first."""
        files = reversed((*self.binaries, *self.rejects))
        return {**self.aliases, **{file.location: file for file in files}}

    def owner(self, location: str) -> str:
        """The distribution that installed a source file; empty if that is not known."""
        for item in self.inputs:
            if location in item.sources:
                return item.distribution if item.wheel else item.owners.get(location, "")
        return ""

    @functools.cached_property
    def distributions(self) -> dict[str, Distribution]:
        inputs = reversed(self.inputs)
        return {name: own for item in inputs for name, own in item.distributions.items()}

    def absent_dependencies(self, distribution: str) -> list[str]:
        """What the distribution requires, and is not among the inputs."""
        own = self.distributions.get(distribution)
        present = {*self.distributions, *(item.distribution for item in self.inputs)}
        return sorted(own.required_names - present) if own else []

    def system_of(self, file: Binary) -> System:
        return self.system or system_for(file.source)

    @property
    def interpreter(self) -> Path | None:
        if self.system and self.system.interpreter:
            return self.system.interpreter
        return next(filter(None, (item.interpreter for item in self.inputs)), None)

    def with_replaced(self, changes: Mapping[Binary, Binary]) -> "Environment":
        """The same installation with some files changed: the base of every "what if?"."""
        return replace(
            self,
            binaries=tuple(changes.get(binary, binary) for binary in self.binaries),
            aliases={name: changes.get(file, file) for name, file in self.aliases.items()},
        )


def system_for(item: Input) -> System:
    """Where no system is named."""
    return tags.promised_system(item) if item.wheel or tags.platforms(item) else this_machine()


def environments(inputs: list[Input], system: System | None = None) -> list[Environment]:
    # The order of the arguments must not even decide which of two equal examples is shown.
    inputs = sorted(inputs, key=lambda item: (item.role is not Role.MAIN, item.label))
    found: dict[Choice, list[Python]] = {}
    platforms = {platform for item in inputs for platform in tags.platforms(item)}
    platforms |= {target.platform for item in inputs for target in item.fetched_for}
    pythons = tags.pythons(inputs)
    # A wheel with tags that no Python supports is still audited, with whatever else is there.
    strays = {
        item for item in inputs if not any(tags.fits_python(item, python) for python in pythons)
    }
    if system and system.interpreter:
        pythons = [python_of(system.interpreter)]
    for python, platform in itertools.product(pythons, sorted(platforms) or [Platform("")]):
        fitting = [item for item in inputs if _fits(item, python, platform, item in strays)]
        for whole in _one_build_of_each(fitting):
            for choice in _apart_from_their_folders(whole):
                if any(item.role is Role.MAIN for item in choice):
                    found.setdefault(choice, []).append(python)
    largest = [choice for choice in found if not any(set(choice) < set(other) for other in found)]
    return [
        _on(system, part) if system else part
        for choice in largest
        for together, module_tags in _split_by_python(choice, found[choice][0].tag)
        for part in _split_by_abi(together, found[choice], module_tags)
    ]


def _on(system: System, environment: Environment) -> Environment:
    is_musl = bool(system.files and system.files.loader.is_musl)
    tag = python_of(system.interpreter).tag if system.interpreter else ""
    return replace(
        environment, system=system, uses_musl=is_musl, python_tag=environment.python_tag or tag
    )


def _fits(item: Input, python: Python, platform: Platform, is_stray: bool) -> bool:
    if item.fetched_for:  # another Python may be given another version
        return any(target.is_for(python, platform) for target in item.fetched_for)
    return (is_stray or tags.fits_python(item, python)) and tags.fits_platform(item, platform)


def _apart_from_their_folders(choice: Choice) -> list[Choice]:
    """A wheel in a build tree is another build of what the tree holds."""
    folders = {item.found_in for item in choice} & set(choice)
    if not folders:
        return [choice]
    return [
        tuple(item for item in choice if item not in folders),
        tuple(item for item in choice if item.found_in not in folders),
    ]


def _one_build_of_each(inputs: list[Input]) -> Iterator[tuple[Input, ...]]:
    builds: dict[str, list[Input]] = {}
    for item in inputs:
        others = builds.setdefault(item.distribution, [])
        if not others or others[0].role is item.role:  # a main wheel replaces a neighbour
            others.append(item)
    if math.prod(map(len, builds.values())) > limits.INSTALLATIONS:
        raise InputError(
            f"the wheels combine into more than {limits.INSTALLATIONS} installations for one "
            "Python; pass fewer versions of each distribution"
        )
    return itertools.product(*builds.values())


def _split_by_python(inputs: Choice, python: str) -> Iterator[tuple[tuple[Input, ...], set[str]]]:
    """Where a wheel pins the Python, modules for other Pythons do not meet all of the inputs."""
    held = {item: set(map(python_tag_of, item.binaries)) - {""} for item in inputs}
    present = set[str]().union(*held.values())
    if len(inputs) == 1 or python not in present or not any(map(tags.is_pinned, inputs)):
        yield inputs, present
        return
    yield inputs, {python}
    for tag in sorted(present - {python}):
        yield tuple(item for item in inputs if tag in held[item]), {tag}


def _split_by_abi(inputs: Choice, pythons: list[Python], wanted: set[str]) -> Iterator[Environment]:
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
    rejects = [file for item in inputs for file in item.rejects]
    promised = {abi for item in main for abi in _promised_abis(item)}
    abis = {binary.elf.abi for binary in judged}
    misplaced = [file for file in judged if _is_for_another_machine(file, promised)]
    if misplaced or not abis or any(file.role is Role.MAIN for file in rejects):
        abis |= promised  # where they fail to load, or are missed
    for abi in sorted(abis) or [("", 0, "")]:
        foreign = [
            replace(file, elf=for_another_machine(file.elf))
            for file in misplaced
            if abi in promised
        ]
        same_abi = [binary for binary in binaries if binary.elf.abi == abi]
        own = {python_tag_of(binary) for binary in judged if binary.elf.abi == abi} - {""}
        for tag in sorted(own & wanted) or sorted(wanted & {pythons[0].tag}) or [""]:
            chosen = tuple(file for file in same_abi if not tag or python_tag_of(file) in ("", tag))
            kept = set(chosen)
            yield Environment(
                inputs,
                chosen,
                sources,
                {at: file for item in inputs for at, file in item.aliases.items() if file in kept},
                _versions(inputs, pythons, tag),
                _uses_musl(inputs, chosen),
                (*rejects, *foreign),
                is_promised=abi in promised or not promised,
                python_tag=tag or _only_python(inputs, pythons),
            )


def _versions(inputs: Choice, pythons: list[Python], tag: str) -> tuple[tuple[int, int], ...]:
    if tag:
        return ((3, int(tag[3:].removesuffix("t"))),)
    for item in inputs:
        if item.interpreter:
            return (python_of(item.interpreter).version,)
    return tuple(sorted({python.version for python in pythons}, reverse=True))


def _only_python(inputs: Choice, pythons: list[Python]) -> str:
    for item in inputs:
        if item.interpreter:
            return python_of(item.interpreter).tag
    return pythons[0].tag if len(pythons) == 1 and any(map(tags.is_pinned, inputs)) else ""


def _uses_musl(inputs: Choice, files: tuple[Binary, ...]) -> bool:
    """By the wheels that fit only one C library, or else by what most of the files need."""
    for item in inputs:
        c_libraries = {platform.c_library for platform in tags.platforms(item)}
        if c_libraries in ({"musl"}, {"glibc"}):
            return c_libraries == {"musl"}
    return sum(file.elf.uses_musl for file in files) > sum(file.elf.uses_glibc for file in files)


def _promised_abis(item: Input) -> set[tuple[str, int, str]]:
    installed = {file.distribution for file in item.binaries} or {item.distribution}
    return {abi for name in installed for abi in tags.promised_abis(item, name)}


def _is_for_another_machine(file: Binary, promised: set[tuple[str, int, str]]) -> bool:
    """Whether a wheel, installed or not, holds the file against its word."""
    if file.source.wheel:
        return file.elf.abi not in promised
    if file.is_unowned or not tags.installed_for(file.source, file.distribution):
        return False
    return file.elf.abi not in tags.promised_abis(file.source, file.distribution)
