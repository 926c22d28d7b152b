"""The command that gives a system the libraries that it lacks."""

import functools
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path

from packaging_tool.base.file_names import library_stem
from packaging_tool.inputs.systems import System

from .system import system_facts

# The first release of each that has the names of Debian 13, with their `t64`.
_LIKE_DEBIAN_13 = {"debian": 13, "ubuntu": 24}


def install_command(system: System, libraries: Iterable[str]) -> tuple[str, list[str]]:
    """One line for all of them, or ''; and those for which it has no package."""
    release = system.release
    families = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    debians = system_facts("debian-13" if _has_newer_names(release) else "debian-12")
    names = sorted({_soname(name, debians) for name in libraries})
    if "debian" in families or "ubuntu" in families:
        packages = sorted({debians[name] for name in names if name in debians})
        start = "apt-get update && apt-get install -y --no-install-recommends"
        return _command(start, packages), [name for name in names if name not in debians]
    if {"alpine", "wolfi"}.intersection(families):
        return _command("apk add --no-cache", [f"so:{name}" for name in names]), []
    if {"fedora", "rhel", "suse"}.intersection(families):
        width = "()(64bit)" if system.files and system.files.loader.abi[1] == 64 else ""
        start = "zypper install -y" if "suse" in families else "dnf install -y"
        return _command(start, [name + width for name in names]), []
    return "", names


def _has_newer_names(release: dict[str, str]) -> bool:
    major = release.get("VERSION_ID", "").partition(".")[0]
    return not major.isdecimal() or int(major) >= _LIKE_DEBIAN_13.get(release.get("ID", ""), 99)


def _soname(name: str, known: dict[str, str]) -> str:
    """For a name without a number, as `find_library` takes it, the newest that is known."""
    if not name.endswith(".so") or name in known:
        return name
    return max((each for each in known if library_stem(each) == library_stem(name)), default=name)


def _command(start: str, words: list[str]) -> str:
    return f"{start} {shlex.join(words)}" if words else ""


@functools.cache
def _variants() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("variants.toml").read_text(encoding="utf-8"))


def variant_without(distribution: str, library: str) -> str:
    """A distribution to install instead, which does not need the library; or ''."""
    variant = _variants().get(distribution)
    return variant["instead"] if variant and re.match(variant["avoids"], library) else ""
