"""The releases that a lock file has for a target."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from packaging_tool.base.errors import InputError
from packaging_tool.base.tables import read_toml, unknown
from packaging_tool.inputs.targets import Target

from .releases import Release, releases_in
from .resolver import Question, Resolver

_PYPI = ""  # or whatever stands in for it


class Locks:
    """`extras` and `groups` are installed besides what each tool installs by default."""

    def __init__(self, resolver: Resolver, extras: Sequence[str], groups: Sequence[str]) -> None:
        self._resolver, self._extras, self._groups = resolver, extras, groups
        self._as_pylock = functools.cache(self._read)

    def releases(self, lock: Path, target: Target) -> list[Release]:
        values = self._resolver.marker_values(target)
        if lock.name != "poetry.lock":
            return releases_in(self._as_pylock(lock), lock, values, self._extras, self._groups)
        try:
            return list(self._of_poetry(lock, target, values))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{lock}: not a valid lock file: {error!r}") from error

    def _read(self, lock: Path) -> dict[str, Any]:
        if lock.name == "uv.lock":
            arguments = [f"--extra={name}" for name in self._extras]
            arguments += [f"--group={name}" for name in self._groups]
            return self._resolver.uv.export(lock.absolute().parent, arguments)
        data = read_toml(lock)
        _check(lock, "extra", self._extras, data.get("extras", ()))
        _check(lock, "group", self._groups, data.get("dependency-groups", ()))
        return data

    def _of_poetry(self, lock: Path, target: Target, values: dict[str, str]) -> Iterator[Release]:
        """Its lock has no URLs, so each index is asked for the very versions."""
        by_index: dict[str, list[Mapping[str, Any]]] = {}
        for package in self._installed_by_poetry(lock, values):
            source = package.get("source", {"type": "legacy", "url": _PYPI})
            if source["type"] == "legacy":
                by_index.setdefault(source["url"], []).append(package)
                continue
            kind = {"directory": "directory", "git": "vcs"}.get(source["type"], "archive")
            place = {"url" if source["type"] == "url" else "path": source["url"]}
            entry = {"name": package["name"], "version": package["version"], kind: place}
            yield from releases_in({"packages": [entry]}, lock, None)
        for url, packages in by_index.items():
            pins = [f"{package['name']}=={package['version']}" for package in packages]
            question = Question(requirements=pins, index_url=url, has_dependencies=False)
            hashes: dict[str, set[str]] = {
                canonicalize_name(package["name"]): {file["hash"] for file in package["files"]}
                for package in packages
            }
            for release in self._resolver.resolve(question, target):
                yield with_hashes(release, hashes.get(release.name, set()))

    def _installed_by_poetry(
        self, lock: Path, values: dict[str, str]
    ) -> Iterator[Mapping[str, Any]]:
        data, project = read_toml(lock), lock.with_name("pyproject.toml")
        if not all("groups" in package for package in data["package"]):
            raise InputError(f"{lock}: it does not say what is installed; lock it with Poetry 2")
        settings = read_toml(project).get("tool", {}).get("poetry", {}) if project.exists() else {}
        optional = {
            name for name, group in settings.get("group", {}).items() if group.get("optional")
        }
        known = {group for package in data["package"] for group in package["groups"]} | optional
        _check(lock, "group", self._groups, sorted(known))
        _check(lock, "extra", self._extras, list(data.get("extras", ())))
        groups = (known - optional).union(self._groups)
        for package in data["package"]:
            markers = package.get("markers", "")
            if isinstance(markers, str):
                markers = dict.fromkeys(package["groups"], markers)
            conditions = (
                markers.get(group, "") for group in groups.intersection(package["groups"])
            )
            if any(self._holds(condition, values) for condition in conditions):
                yield package

    def _holds(self, marker: str, values: dict[str, str]) -> bool:
        """To Poetry, `extra == "a"` asks whether that is among the chosen extras."""
        marker = re.sub(r'extra == ("[^"]*")', r"\1 in extras", marker)
        marker = re.sub(r'extra != ("[^"]*")', r"\1 not in extras", marker)
        chosen: dict[str, str | frozenset[str]] = {**values, "extras": frozenset(self._extras)}
        return not marker or Marker(marker).evaluate(chosen, context="lock_file")


def with_hashes(release: Release, allowed: set[str]) -> Release:
    """With only the wheels that a list of hashes allows, each written as `sha256:...`."""
    if not allowed:
        return release
    wheels = [
        wheel
        for wheel in release.wheels
        if any(f"{name}:{digest}" in allowed for name, digest in wheel.hashes.items())
    ]
    if release.wheels and not wheels and not release.has_source:
        raise InputError(
            f"{release.name} {release.version}: hash mismatch: no file has a listed one"
        )
    return release._replace(wheels=wheels)


def _check(lock: Path, kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if canonicalize_name(name) not in map(canonicalize_name, known):
            raise InputError(f"{lock}: {unknown(kind, name, known)}")
