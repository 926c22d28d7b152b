"""Installed packages that are deployed elsewhere: a `pip install --target` folder, or its zip."""

import os
import stat
import zipfile
from pathlib import Path

from packaging.tags import Tag

from packaging_tool.base import limits
from packaging_tool.base.errors import ConfigError, InputError

from .folder import read_folder
from .model import Input, Role, reading
from .prefixes import python_of
from .roots.root import Root
from .targets import Python
from .wheel import extract

_LONGEST_PATH = 4096


def read_bundle(path: Path, members: list[zipfile.ZipInfo], role: Role, folder: Path) -> Input:
    """Unpacks the zip's members into `folder`."""
    if sum(member.file_size for member in members) > limits.IMAGE_BYTES:
        raise InputError(f"{path}: larger than the limit of {limits.IMAGE_BYTES >> 30} GiB")
    links = []
    with reading(str(path)):
        for member in members:
            (target := folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
            extract(path, member, target)
            if stat.S_ISLNK(member.external_attr >> 16) and member.file_size < _LONGEST_PATH:
                links.append(target)
        # Only now, so that nothing is written through one.
        for link, text in [(link, os.fsdecode(link.read_bytes())) for link in dict.fromkeys(links)]:
            link.unlink()
            link.symlink_to(text)
    # An AWS Lambda layer has its packages further down.
    sites = [each.parent for each in sorted(folder.glob("python/**/*.dist-info"))]
    site = min(sites, key=lambda each: len(each.parts), default=folder)
    bundle, _ = read_folder(site, role, str(path), Root(folder))
    bundle.interpreter = None
    return bundle


def deploy(folder: Input, python: Python | None, platform: str) -> None:
    """States where a folder will run, by giving it the tag of a wheel for that place."""
    if python and folder.interpreter and python_of(folder.interpreter) != python:
        if os.path.exists(folder.interpreter):
            raise ConfigError(
                f"{folder.label}: is an environment of {folder.interpreter.name}, and cannot be "
                f"judged for {python.tag}"
            )
        folder.interpreter = None
    interpreter, abi = (python.tag.removesuffix("t"), python.abi) if python else ("py3", "none")
    folder.tags = frozenset([Tag(interpreter, abi, platform or "any")])
