"""Have uv choose the releases that an installer would take for one target."""

import os
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from packaging_tool.base import limits
from packaging_tool.base.tracing import span
from packaging_tool.base.wording import without_credentials
from packaging_tool.inputs.targets import Target

from .fitting import best_wheel, full_version, marker_values
from .index import Index
from .releases import Release, releases_in
from .requirements_files import name_in
from .uv import RefusedError, Uv

_NAMED_MACHINES = ("x86_64", "aarch64")
_NAMED_GLIBCS = (17, 28, *range(31, 41))  # the minor versions that uv has a name for
_NARROWING = ("sys_platform", "platform_machine", "implementation_name", "python_version")


@dataclass(frozen=True, kw_only=True)
class Question:
    """What to resolve together."""

    requirements: Sequence[str] = ()
    options: Sequence[str] = ()  # lines of a requirements file
    arguments: Sequence[str] = ()  # project files, with their extras and groups
    constraints: Sequence[str] = ()
    present: Mapping[str, str] = field(default_factory=dict)  # versions, by distribution
    excluded: Sequence[str] = ()
    without_metadata: Sequence[tuple[str, str]] = ()
    index_url: str = ""
    has_dependencies: bool = True


class Resolver:
    """A release that cannot be had is in the answer too, without wheels."""

    def __init__(self, uv: Uv, index: Index) -> None:
        self.uv, self._index = uv, index

    def marker_values(self, target: Target) -> dict[str, str]:
        return marker_values(target, self._index)

    def resolve(self, question: Question, target: Target) -> list[Release]:
        """An installer passes over a release that has neither a fitting wheel nor source."""
        with span("resolve", target=str(target)):
            first = releases = self._with_fitting_files(question, target)
            for _ in range(limits.RESOLVE_TRIES):
                unfit = [
                    f"{release.name}!={release.version}"
                    for release in releases
                    if release.is_from_an_index
                    and not release.has_source
                    and not best_wheel(release.wheels, target)
                ]
                if not unfit:
                    return releases
                question = replace(question, constraints=[*question.constraints, *unfit])
                try:
                    releases = self._with_fitting_files(question, target)
                except RefusedError as error:
                    if not error.has_no_solution:
                        raise
                    break
            return first

    def newest(self, requirement: str, python: tuple[int, int]) -> list[Release]:
        """With their wheels for every machine, and for each Python from this one on."""
        releases = self._listed(requirement, python, None)
        return [self._from_every_index(release, python) for release in releases]

    def _listed(
        self, requirement: str, python: tuple[int, int], place: Mapping[str, object] | None
    ) -> list[Release]:
        arguments = ["--universal", "--python-version={}.{}.99".format(*python), "--no-deps"]
        lines = {"requirements": [requirement]}
        lock = self.uv.compile(lines, [*self._places(), *arguments], place=place)
        return releases_in(lock, Path("pylock.toml"), None)

    def _from_every_index(self, release: Release, python: tuple[int, int]) -> Release:
        """uv lists a release's files from one index, where pip chooses among those of all."""
        wheels = {wheel.name: wheel for wheel in release.wheels}
        has_source = release.has_source
        for place in self.uv.settings.equal_places if release.is_from_an_index else ():
            try:
                others = self._listed(f"{release.name}=={release.version}", python, place)
            except RefusedError as error:
                if not error.has_no_solution and not error.needs_a_build:
                    raise
                has_source |= error.needs_a_build
                continue
            for other in others:
                wheels = {wheel.name: wheel for wheel in other.wheels} | wheels
                has_source |= other.has_source
        return release._replace(wheels=list(wheels.values()), has_source=has_source)

    def _with_fitting_files(self, question: Question, target: Target) -> list[Release]:
        return [
            release
            if best_wheel(release.wheels, target)
            else self._from_every_index(release, target.python.version)
            for release in self._without_building(question, target)
        ]

    def _without_building(self, question: Question, target: Target) -> list[Release]:
        left_out: list[Release] = []
        while True:
            try:
                return [*self._ask(question, target), *left_out]
            except RefusedError as error:
                name, version = error.unbuilt or ("", "")
                names = sorted(error.without_wheels.union(filter(None, [name])))
                if (
                    error.needs_a_build
                    and version
                    and (name, version) not in question.without_metadata
                ):
                    known = [*question.without_metadata, (name, version)]
                    question = replace(question, without_metadata=known)
                elif name and not error.needs_a_build:
                    raise
                elif names := [each for each in names if each not in question.excluded]:
                    kept = [text for text in question.requirements if name_in(text) not in names]
                    excluded = [*question.excluded, *names]
                    question = replace(question, requirements=kept, excluded=excluded)
                    left_out += [Release(each, "", []) for each in names]
                elif error.needs_a_build and (lines := self._unbuildable(question, target)):
                    kept = [text for text in question.requirements if text not in lines]
                    question = replace(question, requirements=kept)
                    left_out += [Release(without_credentials(line), "", []) for line in lines]
                else:
                    raise

    def _unbuildable(self, question: Question, target: Target) -> list[str]:
        """uv's error does not name a source that has only a URL, so each is tried alone."""
        found = []
        for line in (text for text in question.requirements if not name_in(text)):
            try:
                self._ask(Question(requirements=[line], has_dependencies=False), target)
            except RefusedError as error:
                found += [line] if error.needs_a_build else []
        return found

    def _ask(self, question: Question, target: Target) -> list[Release]:
        values, platform = self.marker_values(target), _uvs_name_for(target)
        requirements = list(question.requirements)
        if not platform:
            requirements = [text for each in requirements for text in _narrowed(each, values)]
        if not requirements and not question.arguments:
            return []
        requirements += [self._stand_in(*pair) for pair in question.present.items()]
        arguments = [*self._places(), *question.arguments]
        arguments.append(f"--python-version={full_version(target, self._index)}")
        arguments.append(f"--python-platform={platform}" if platform else "--universal")
        if self._index.resolution:
            arguments.append(f"--resolution={self._index.resolution}")
        if question.index_url:
            arguments.append(f"--index={question.index_url}")
        if not question.has_dependencies:
            arguments.append("--no-deps")
        lines = {
            "requirements": [*question.options, *requirements],
            "constraints": question.constraints,
            "excludes": question.excluded,
        }
        lock = self.uv.compile(lines, arguments, question.without_metadata)
        releases = releases_in(lock, Path("pylock.toml"), values)
        return [release for release in releases if release.name not in question.present]

    def _places(self) -> list[str]:
        arguments = [f"--find-links={os.fspath(place)}" for place in self._index.find_links]
        return [*arguments, "--no-index"] if self._index.no_index else arguments

    def _stand_in(self, name: str, version: str) -> str:
        """A requirement on an empty wheel, so that the others are chosen to suit this version."""
        stem = f"{name.replace('-', '_')}-{version}"
        path = self.uv.new_folder() / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", text)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
        return f"{name} @ {path.as_uri()}"


def _uvs_name_for(target: Target) -> str:
    """The nearest platform that uv can name; '' if it must resolve for all, and we choose."""
    (machine, c_library), python = target.platform, target.python
    # uv takes the kind of Python from the interpreter that it is given.
    we_are_usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var(
        "Py_GIL_DISABLED"
    )
    is_usual = python.implementation == "cp" and not python.tag.endswith("t")
    if not we_are_usual or not is_usual or machine not in _NAMED_MACHINES:
        return ""
    if c_library == "musl":
        return f"{machine}-unknown-linux-musl"
    wanted = int(target.glibc.partition("_")[2] or _NAMED_GLIBCS[-1])
    return next(
        (f"{machine}-manylinux_2_{minor}" for minor in _NAMED_GLIBCS if minor >= wanted), ""
    )


def _narrowed(text: str, values: dict[str, str]) -> list[str]:
    """The requirement for this target alone, so that other machines do not bear on the answer."""
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate(values):
            return []
        requirement.marker = Marker(" and ".join(f"{key} == '{values[key]}'" for key in _NARROWING))
        return [str(requirement)]
    return [text]
