"""Turn names and the files of `-r` into inputs, by one resolution for each target."""

import functools
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from packaging_tool.base.errors import ConfigError, InputError
from packaging_tool.base.tables import read_toml
from packaging_tool.base.wording import without_credentials
from packaging_tool.inputs.inflating import read_members
from packaging_tool.inputs.metadata import Distribution
from packaging_tool.inputs.model import Input, Progress, Role, Unread
from packaging_tool.inputs.targets import Target
from packaging_tool.inputs.wheel import open_wheel

from .downloads import Downloads
from .fitting import best_wheel
from .index import RESOLUTIONS, Index
from .locks import Locks, with_hashes
from .releases import File, Release
from .requirements_files import add_requirement, listing_of, name_in, own_project
from .resolver import Question, Resolver
from .user_settings import user_settings
from .uv import RefusedError, Uv

_DOWNLOADS_AT_ONCE = 8
_BUILT_IN = read_toml(Path(__file__).with_name("built_in.toml"))


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the user asks for by name."""

    packages: Sequence[str] = ()
    files: Sequence[Path] = ()
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    neighbours: Sequence[str] = ()
    with_dependencies: bool = False


class Fetched(NamedTuple):
    """What would be installed for one target."""

    inputs: list[Input]
    gaps: list[Unread]  # what of that is not judged


class Fetcher:
    """Reads each wheel once, however often it is chosen."""

    def __init__(
        self, wanted: Wanted, index: Index, scratch: Path, progress: Progress | None, whole: bool
    ) -> None:
        for text in (*wanted.packages, *wanted.neighbours):
            if text.lstrip().startswith("-"):
                raise InputError(f"{without_credentials(text)!r} is not a requirement")
        if index.resolution not in ("", *RESOLUTIONS):
            raise ConfigError(f"--resolution: expected {' or '.join(RESOLUTIONS)}")
        self._wanted, self._listing = wanted, listing_of(wanted.files)
        named = [*self._listing.projects, *self._listing.locks]
        if (wanted.extras or wanted.groups) and not named:
            raise ConfigError("--extra and --group need `-r` with a pyproject.toml or a lock file")
        for text in wanted.packages:
            add_requirement(self._listing, text)
        self._scratch, self._progress, self._whole = scratch, progress, whole
        uv = Uv(user_settings(index, [file.parent for file in named]), scratch)
        self.resolver = Resolver(uv, index)
        self._locks = Locks(self.resolver, wanted.extras, wanted.groups)
        texts = [*self._listing.options, *self._listing.requirements, *map(str, index.find_links)]
        self._downloads = functools.cache(lambda: Downloads(uv, texts))
        self._read: dict[tuple[str, Role], Input] = {}

    def fetch(
        self,
        target: Target,
        audited: Sequence[Distribution] = (),
        beside: Sequence[Distribution] = (),
        constraints: Sequence[str] = (),
    ) -> Fetched:
        """Distributions that are `audited` or `beside` them replace any release of their names."""
        if self._progress:
            self._progress(f"resolving for {target}", 0, 1)
        gaps, files = list(self._listing.gaps), []
        chosen = self._choose(target, audited, beside, constraints, gaps)
        if self._wanted.files and not (chosen or gaps or audited or beside):
            raise InputError(f"{self._wanted.files[0]}: names no package for {target}")
        for release, role in chosen:
            release = with_hashes(release, self._listing.hashes.get(release.name, set()))
            is_built = not self._listing.from_source.isdisjoint((release.name, ":all:"))
            if not is_built and (wheel := best_wheel(release.wheels, target)):
                files.append((wheel, role))
            elif release.is_a_folder:
                gaps.append(own_project(release.name))
            elif release.name not in _BUILT_IN.get(target.python.implementation, ()):
                gaps.append(_without_a_wheel(release, target))
        inputs = self.read(files)
        for item in inputs:
            item.fetched_for.add(target)
        return Fetched(inputs, gaps)

    def _choose(
        self,
        target: Target,
        audited: Sequence[Distribution],
        beside: Sequence[Distribution],
        constraints: Sequence[str],
        gaps: list[Unread],
    ) -> list[tuple[Release, Role]]:
        listing, given = self._listing, {own.name: own.version for own in (*beside, *audited)}
        locked = {
            release.name: release
            for lock in listing.locks
            for release in self._locks.releases(lock, target)
            if release.name not in given
        }
        present = {name: release.version for name, release in locked.items()} | given
        own_needs = [need for own in audited for need in own.requirements]
        bounds = [*constraints, *_as_constraints(own_needs, present)]
        main = Question(
            requirements=[text for text in listing.requirements if name_in(text) not in given],
            options=listing.options,
            arguments=list(self._project_arguments()),
            constraints=bounds,
            present={name: text for name, text in present.items() if _is_a_version(text)},
            excluded=[name for name, text in present.items() if not _is_a_version(text)],
        )
        others = [*self._wanted.neighbours]
        if self._wanted.with_dependencies:
            others += map(str, own_needs)
        others = [text for text in others if name_in(text) not in given]
        whole = replace(main, requirements=[*main.requirements, *others])
        try:
            releases = self.resolver.resolve(whole, target)
        except RefusedError as error:
            if not error.has_no_solution or not present:
                raise
            # It may be only the versions at hand that stand in the way.
            main = replace(main, present={}, excluded=list(present))
            releases = self.resolver.resolve(replace(main, requirements=whole.requirements), target)
            gaps.append(_in_conflict(error))
        judged = {release.name for release in releases}
        if others:
            pins = [f"{each.name}=={each.version}" for each in releases if each.version]
            alone = self.resolver.resolve(replace(main, constraints=[*bounds, *pins]), target)
            judged = {release.name for release in alone}
        chosen = [(release, Role.MAIN) for release in locked.values()]
        return chosen + [
            (release, Role.MAIN if release.name in judged else Role.NEIGHBOUR)
            for release in releases
        ]

    def _project_arguments(self) -> Iterator[str]:
        projects = [file.absolute() for file in self._listing.projects]
        yield from map(str, projects)
        if projects:
            yield from (f"--extra={name}" for name in (*self._wanted.extras, *self._listing.extras))
            yield from (f"--group={projects[0]}:{name}" for name in self._wanted.groups)

    def read(self, files: Sequence[tuple[File, Role]]) -> list[Input]:
        new = [(file, role) for file, role in files if (file.url, role) not in self._read]
        members = []
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            paths = pool.map(self._downloads().get, [file for file, _ in new]) if new else iter(())
            for done, ((file, role), path) in enumerate(zip(new, paths, strict=True)):
                wheel, its_members = open_wheel(path, file.name, role)
                self._read[file.url, role] = wheel
                members += [(wheel, member) for member in its_members]
                if self._progress:
                    self._progress("downloading", done, len(new))
        read_members(members, self._scratch, self._progress, self._whole)
        for file, role in new:
            self._read[file.url, role].sort_files()
        return [self._read[file.url, role] for file, role in files]


def holder_of(gaps: Sequence[Unread]) -> Input:
    """An input without files, which lists what could not be fetched."""
    unread = list(dict.fromkeys(gaps))
    return Input("packages", Role.NEIGHBOUR, distribution="<packages>", unread=unread)


def _as_constraints(needs: Sequence[Requirement], present: Container[str]) -> Iterator[str]:
    for need in needs:
        if need.specifier and name_in(need.name) not in present:
            yield f"{need.name}{need.specifier}" + (f"; {need.marker}" if need.marker else "")


def _is_a_version(text: str) -> bool:
    try:
        return bool(Version(text))
    except InvalidVersion:
        return False


def _without_a_wheel(release: Release, target: Target) -> Unread:
    problem = (
        f"{release.version} has no wheel for {target}, and is never built, so it is not judged"
    )
    fix = "build its wheel, and pass that too; its dependencies may be known only then"
    return Unread(release.name, problem.lstrip(), fix, may_hide_an_error=True)


def _in_conflict(error: RefusedError) -> Unread:
    problem = f"admit no installation with the versions at hand, which are judged anyway: {error}"
    return Unread("the requirements", problem, "change one of them", may_hide_an_error=True)
