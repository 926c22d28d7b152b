"""The Python environments of a system, found by their layout."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .root import KERNELS_FOLDERS, NOWHERE, Root

_VERSIONED = re.compile(r"(?:python|pypy)\d\.\d+t?")
_SITE = re.compile(r"(.*)/lib(?:64)?/((?:python|pypy)[\d.]+t?)/(?:site|dist)-packages")
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


class Installation(NamedTuple):
    """One Python, and the folders of its packages."""

    label: str
    interpreter: Path | None  # on this machine, and named after its version
    sites: tuple[Path, ...]


def on_the_path(root: Root, variables: dict[str, str]) -> list[Installation]:
    """Those that a command in the system may start, the default first."""
    found = []
    for folder in (variables.get("PATH") or _USUAL_PATH).split(":"):
        if not folder.startswith("/"):
            continue
        default = root.real(root.at(f"{folder}/python3")).name
        names = [default, *root.names_in(folder)]
        for name in dict.fromkeys(filter(_VERSIONED.fullmatch, names)):
            found.append(_installation(root, posixpath.dirname(folder).rstrip("/"), name))
    return list({each[1:]: each for each in found[::-1] if each.interpreter}.values())[::-1]


def every_installation(root: Root, variables: dict[str, str]) -> list[Installation]:
    """Those that have packages. A `--target` folder goes with the default Python."""
    default = next(iter(on_the_path(root, variables)), None)
    found: dict[object, Installation] = {}
    for site in _folders_of_packages(root):
        if match := _SITE.fullmatch(site):
            prefix, name = match.groups()
            if name == "python3":  # Debian's own packages
                name = root.real(root.at(f"{prefix}/bin/python3")).name
            if prefix == "/usr/local" and not root.file(f"{prefix}/bin/{name}"):
                prefix = "/usr"
            each = _installation(root, prefix, name)
        else:
            each = Installation(site, default and default.interpreter, ())
        each = each._replace(sites=tuple(dict.fromkeys([*each.sites, root.real(root.at(site))])))
        found.setdefault(frozenset(each.sites), each)
    return list(found.values())


def _installation(root: Root, prefix: str, name: str) -> Installation:
    programs = (root.file(f"{prefix}/bin/{each}") for each in (name, "python3", "python"))
    real = next(filter(None, programs), None)
    interpreter = real if real and _VERSIONED.fullmatch(real.name) else None
    if real and not interpreter and _VERSIONED.fullmatch(name):
        interpreter = NOWHERE / name  # only its version is known
    prefixes = [prefix, "/usr/local"] if prefix == "/usr" else [prefix]
    config = root.read(f"{prefix}/pyvenv.cfg")
    if real and re.search(rb"(?im)^include-system-site-packages *= *true", config):
        base = posixpath.dirname(posixpath.dirname(root.name_of(real))).rstrip("/")
        prefixes += [base, "/usr/local"] if base == "/usr" else [base]
    # Another Python in /usr/local keeps its packages to itself.
    if prefix != "/usr/local" and root.file(f"/usr/local/bin/{name}") not in (None, real):
        prefixes = [each for each in prefixes if each != "/usr/local"]
    below = (
        f"lib/{name}/site-packages",
        f"lib64/{name}/site-packages",
        f"lib/{name}/dist-packages",
    )
    sites = [f"{each}/{folder}" for each in prefixes for folder in below]
    sites += ["/usr/lib/python3/dist-packages"] if "/usr" in prefixes else []
    present = (root.real(root.at(site)) for site in sites if root.names_in(site))
    return Installation(prefix or "/", interpreter, tuple(dict.fromkeys(present)))


def _folders_of_packages(root: Root) -> Iterator[str]:
    for folder, below, _ in os.walk(root.folder):  # which follows no link
        name = root.name_of(folder)
        if _SITE.fullmatch(name) or any(each.endswith(".dist-info") for each in below):
            if os.listdir(folder):
                yield name
            below.clear()
        is_the_top = name == "/"
        below[:] = sorted(
            each
            for each in below
            if each not in (".cache", ".git", "pkgs")
            and not (is_the_top and each in KERNELS_FOLDERS)
        )
