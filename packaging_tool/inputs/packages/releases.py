"""Exact versions and their files, as a `pylock.toml` lists them."""

import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from packaging_tool.base.errors import InputError


class File(NamedTuple):
    """A wheel that can be had."""

    name: str
    url: str
    hashes: Mapping[str, str]  # by algorithm


class Release(NamedTuple):
    """One version of a distribution."""

    name: str
    version: str
    wheels: list[File]
    has_source: bool = False  # an installer builds it where no wheel fits
    is_a_folder: bool = False  # of the user's own
    is_from_an_index: bool = False


def releases_in(
    lock: Mapping[str, Any],
    origin: Path,
    values: Mapping[str, str] | None,
    extras: Collection[str] = (),
    groups: Collection[str] = (),
) -> list[Release]:
    """Those whose markers hold for `values`; with None, all. Paths start beside `origin`."""
    try:
        chosen = frozenset([*lock.get("default-groups", ()), *groups])
        sets = {"extras": frozenset(extras), "dependency_groups": chosen}
        return [
            _release(package, origin.absolute().parent)
            for package in lock["packages"]
            if values is None
            or "marker" not in package
            or Marker(package["marker"]).evaluate({**values, **sets}, context="lock_file")
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{origin}: not a valid lock file: {error!r}") from error


def _release(package: Mapping[str, Any], folder: Path) -> Release:
    listed = [*package.get("wheels", ()), *filter(None, [package.get("archive")])]
    files = [_file(entry, folder) for entry in listed]
    wheels = [file for file in files if file.name.endswith(".whl")]
    is_a_folder = "directory" in package
    has_source = is_a_folder or len(wheels) < len(files) or "sdist" in package or "vcs" in package
    name = canonicalize_name(package["name"])
    is_from_an_index = package.keys().isdisjoint(("directory", "vcs", "archive"))
    version = package.get("version", "")
    return Release(name, version, wheels, has_source, is_a_folder, is_from_an_index)


def _file(entry: Mapping[str, Any], folder: Path) -> File:
    url = (folder / entry["path"]).as_uri() if "path" in entry else entry["url"]
    name = posixpath.basename(entry.get("name") or unquote(urlsplit(url).path))
    return File(name, url, dict(entry.get("hashes", {})))
