"""Open a system that the user names."""

import os
from pathlib import Path
from platform import machine as host_machine

from packaging_tool.base.errors import InputError

from .folder import read_folder
from .model import Input, Role
from .prefixes import python_of
from .reader import naming_corrupt_files
from .roots.images import unpack
from .roots.pythons import Installation, every_installation, on_the_path
from .systems import System, system_in
from .tags import machine_of, platform_of


class Place:
    """A root or an image, with its Pythons."""

    def __init__(self, path: Path, scratch: Path, platform: str) -> None:
        self.label = str(path)
        machine = platform_of(platform).machine if platform else host_machine()
        self._root, self._variables = unpack(path, scratch, machine.replace("arm64", "aarch64"))
        if self._root.is_this_machine:
            self._variables = dict(os.environ)
        with naming_corrupt_files([]):
            files = self.system(next(iter(self.usual_pythons()), None)).files
        if not files or not files.loader.file:
            raise InputError(
                f"{path}: not a Linux system: it has no dynamic loader in /lib or /lib64"
            )

    def usual_pythons(self) -> list[Installation]:
        return on_the_path(self._root, self._variables)

    def all_pythons(self) -> list[Installation]:
        return every_installation(self._root, self._variables)

    def system(self, python: Installation | None) -> System:
        library_path = self._variables.get("LD_LIBRARY_PATH", "")
        interpreter = python.interpreter if python else None
        return system_in(self._root, self.label, library_path, interpreter, is_stated=True)

    def packages_of(self, python: Installation, role: Role) -> list[Input]:
        folders = []
        for site in python.sites:
            label = f"{self.label}:{self._root.name_of(site)}"
            folder, _ = read_folder(site, role, label, self._root)
            folder.interpreter = python.interpreter
            folder.sort_files()
            folders.append(folder)
        return folders


def platform_tag(system: System) -> str:
    """The best that an installer takes there."""
    if not system.files:
        return ""
    loader = system.files.loader
    policy = "musllinux" if loader.is_musl else "manylinux"
    name = "{}_{}_{}".format(policy, *loader.version) if loader.version else "linux"
    return f"{name}_{machine_of(loader.abi)}"


def python_version(system: System) -> str:
    """As `--python-version` spells it; '' if the system has no CPython."""
    python = python_of(system.interpreter) if system.interpreter else None
    if not python or python.implementation != "cp":
        return ""
    return "{}.{}".format(*python.version) + ("t" if python.tag.endswith("t") else "")
