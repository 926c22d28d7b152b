"""Fetch what an audit asks for by name, for each Python and machine of its wheels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from packaging_tool.base.errors import InputError
from packaging_tool.base.wording import without_credentials
from packaging_tool.inputs import tags
from packaging_tool.inputs.metadata import Distribution
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.targets import Target

from .choosing import targets_of
from .fetcher import Fetched, Fetcher
from .releases import Release
from .requirements_files import name_in
from .uv import RefusedError


class Published(NamedTuple):
    """A project's last release."""

    name: str
    wheels: list[Input]  # those that the new wheels are compared with
    builds: list[Input]  # all of its wheels, known only by their names


class Gatherer:
    """`stated` is the target of whatever has no tags of its own."""

    def __init__(self, fetcher: Fetcher, stated: Target, given: Sequence[Input]) -> None:
        self._fetcher, self._given = fetcher, list(given)
        self._audited: dict[Target, list[Input]] = {}
        for item in given:
            if item.role is Role.MAIN:
                for target in targets_of(item, stated):
                    self._audited.setdefault(target, []).append(item)
        if not any(item.role is Role.MAIN for item in given):
            self._audited[stated] = []

    def installations(self, constraints: Sequence[str] = ()) -> Fetched:
        inputs, gaps = [], []
        for target, audited in self._audited.items():
            neighbours = (item for item in self._given if item.role is Role.NEIGHBOUR)
            beside = [item for item in neighbours if target in targets_of(item, target)]
            try:
                fetched = self._fetcher.fetch(
                    target, _distributions(audited), _distributions(beside), constraints
                )
            except RefusedError as error:
                if len(self._audited) > 1:
                    error.args = (f"for {target}: {error}",)
                raise
            inputs += fetched.inputs
            gaps += fetched.gaps
        return Fetched(list(dict.fromkeys(inputs)), gaps)

    def last_release(self, text: str, new: Sequence[Input]) -> Published:
        """The newest release that the requirement allows, before the one that is audited."""
        name = name_in(text)
        own = [item for item in new if item.role is Role.MAIN and item.distribution == name]
        if not own:
            shown = without_credentials(text)
            raise InputError(f"--against-package {shown}: no wheel of that project is audited")
        release = self._newest(_before(text, own[0].version))
        files = release.wheels if release else []
        builds = [_known_by_name(file.name, name) for file in files]
        partners = [
            (file, Role.MAIN)
            for file, build in zip(files, builds, strict=True)
            if not tags.is_for_another_loader(build)
            and any(tags.are_builds_for_one_place(item, build) for item in own)
        ]
        return Published(name, self._fetcher.read(partners), builds)

    def _newest(self, requirement: str) -> Release | None:
        pythons = sorted({target.python.version for target in self._audited})
        for python in dict.fromkeys([*pythons[:1], *pythons[-1:]]):
            try:
                releases = self._fetcher.resolver.newest(requirement, python)
                return max(releases, key=lambda release: Version(release.version))
            except RefusedError as error:
                if not error.has_no_solution:
                    raise
        return None


def _distributions(inputs: Sequence[Input]) -> list[Distribution]:
    return [own for item in inputs for own in item.distributions.values()]


def _before(text: str, version: str) -> str:
    try:
        requirement, public = Requirement(text), Version(version).public
    except (InvalidRequirement, InvalidVersion) as error:
        raise InputError(f"--against-package: {error}") from error
    if not any(each.operator == "==" for each in requirement.specifier):
        requirement.specifier &= f"<={public}"
    elif requirement.specifier.contains(public) and "*" not in text:
        raise InputError(f"--against-package {text}: that is the release which is audited")
    requirement.specifier &= f"!={public}"
    return str(requirement)


def _known_by_name(file: str, distribution: str) -> Input:
    stem = file.removesuffix(".whl")
    version = stem.split("-")[1]
    return Input(
        file, wheel=Path(file), distribution=distribution, version=version, tags=tags.tags_of(stem)
    )
