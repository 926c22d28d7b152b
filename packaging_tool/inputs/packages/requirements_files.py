"""What the files that `-r` names ask for: requirements files, projects and locks."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.base.tables import read_toml
from packaging_tool.inputs.model import Unread, reading, real_path

_LOCK = re.compile(r"pylock(\.[^.]+)?\.toml|uv\.lock|poetry\.lock")
_OPTION = re.compile(r"(--[\w-]+|-\w)[ \t=]*(.*)")
_HASH = re.compile(r"--hash[ =](\S+)")
_FOLDER = re.compile(r"(?:[\w.-]+(?:\[(.*?)\])? *@ *)?(?:file:(?://)?)?([^#;\[]+)(?:\[(.*?)\])?")
_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[@<>=!~;(])")
_INCLUDES, _CONSTRAINS = ("-r", "--requirement"), ("-c", "--constraint")
_PLACES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")


@dataclass
class Listing:
    """All that some files ask for."""

    requirements: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # lines for uv, about where packages are
    projects: list[Path] = field(default_factory=list)  # `pyproject.toml` files
    extras: list[str] = field(default_factory=list)  # that lines ask of those
    locks: list[Path] = field(default_factory=list)
    hashes: dict[str, set[str]] = field(default_factory=dict)  # that are allowed, by distribution
    from_source: set[str] = field(default_factory=set)  # distributions, or `:all:`
    gaps: list[Unread] = field(default_factory=list)


def name_in(requirement: str) -> str:
    """'' for a path or a URL."""
    match = _NAME.match(requirement)
    is_a_file = match and match[1].endswith((".whl", ".zip", ".tar.gz"))
    return canonicalize_name(match[1]) if match and not is_a_file else ""


def listing_of(files: Iterable[Path]) -> Listing:
    listing = Listing()
    for file in files:
        with reading(str(file)):
            file.stat()
        if _LOCK.fullmatch(file.name):
            listing.locks.append(file)
        elif file.name == "pyproject.toml":
            if not _states_its_dependencies(file):
                raise InputError(
                    f"{file}: its dependencies are not in [project], and a project is never built "
                    "to learn them; pass its lock file or its wheel"
                )
            listing.projects.append(file)
        else:
            for part in with_included([file], _INCLUDES):
                for line in _lines(part):
                    _add_line(listing, line, part.absolute().parent)
    return listing


def with_included(
    files: Iterable[Path], flags: tuple[str, ...] = _INCLUDES + _CONSTRAINS
) -> list[Path]:
    """The files, and all that they include."""
    found = {real_path(file): file for file in files}
    pending = list(found.values())
    for file in pending:
        for option in map(_OPTION.fullmatch, _lines(file) if file.is_file() else ()):
            if option and option[1] in flags and "://" not in _unquoted(option[2]):
                included = file.parent / _unquoted(option[2])
                if found.setdefault(real_path(included), included) is included:
                    pending.append(included)
    return pending


def _unquoted(value: str) -> str:
    return value.strip("'\"").removeprefix("file://")


def _lines(file: Path) -> Iterator[str]:
    with reading(str(file)), file.open("rb") as content:
        data = content.read(limits.SETTINGS_BYTES + 1)
    if len(data) > limits.SETTINGS_BYTES:
        raise InputError(f"{file}: larger than the limit of {limits.SETTINGS_BYTES >> 20} MiB")
    text = data.decode(json.detect_encoding(data), errors="replace")  # PowerShell writes UTF-16
    for line in re.sub(r"\\\r?\n", "", text).splitlines():
        if line := re.sub(r"(^|\s)#.*", "", line).strip():
            yield re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)


def _add_line(listing: Listing, line: str, folder: Path) -> None:
    flag, value = option.groups() if (option := _OPTION.fullmatch(line)) else ("", line)
    place = _unquoted(value)
    if flag in ("", "-e", "--editable"):
        add_requirement(listing, value.strip("'\"") if flag else value)
    elif flag == "--no-binary":
        listing.from_source.update(map(canonicalize_name, value.split(",")))
    elif flag == "--no-index" or (flag in (*_PLACES, *_CONSTRAINS, *_INCLUDES) and "://" in place):
        listing.options.append(f"{flag} {place}")
    elif flag in (*_PLACES, *_CONSTRAINS):
        path = folder / place if (folder / place).exists() else Path(place).absolute()
        listing.options.append(f"{flag} {path.as_uri()}")


def add_requirement(listing: Listing, text: str) -> None:
    if hashes := _HASH.findall(text):
        listing.hashes.setdefault(name_in(text), set()).update(hashes)
    text = re.split(r"\s--\w", text)[0].strip()
    is_by_name = name_in(text) and "@" not in text.partition(";")[0]
    match = None if is_by_name else _FOLDER.match(text)
    folder = Path(url2pathname(match[2].strip())) if match else None
    if not match or not folder or not os.path.isdir(folder):
        listing.requirements.append(text)
    elif _states_its_dependencies(folder / "pyproject.toml"):
        listing.projects.append(folder / "pyproject.toml")
        listing.extras += re.findall(r"[\w.-]+", match[1] or match[3] or "")
        listing.gaps.append(own_project(f"the project in {folder}"))
    else:
        listing.gaps.append(unreadable_source(f"the project in {folder}"))


def _states_its_dependencies(file: Path) -> bool:
    data = read_toml(file) if file.is_file() else {}
    if "project" not in data:
        return "dependency-groups" in data and "poetry" not in data.get("tool", {})
    return "dependencies" not in data["project"].get("dynamic", ())


def own_project(name: str) -> Unread:
    problem = "is never built, so only its dependencies are judged"
    return Unread(name, problem, "none needed; to judge it too, build its wheel and pass that")


def unreadable_source(name: str) -> Unread:
    problem = "is never built, and states no dependencies without that, so neither is judged"
    return Unread(name, problem, "build its wheel, and pass that too", may_hide_an_error=True)
