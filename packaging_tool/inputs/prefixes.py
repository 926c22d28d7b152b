"""Find an environment's parts from its layout. Its interpreter is never run."""

import os
import re
from pathlib import Path

from .model import real_path
from .targets import Python

_INTERPRETER = re.compile(r"(?:python|pypy)(\d\.\d+t?|\d)?")
_SITE = re.compile(
    r"(?P<prefix>.*)/lib(?:64)?/(?P<name>(?:python|pypy)\d\.\d+t?)/(?:site|dist)-packages"
)


def site_packages_of(prefix: Path) -> Path | None:
    """Of a virtual environment, a conda prefix or another Python installation."""
    if not os.path.isdir(prefix / "lib"):
        return None
    found = [path for path in prefix.glob("lib/py*/site-packages") if path == real_path(path)]
    return found[0] if len(found) == 1 else None


def folders_of_interpreter(path: Path) -> list[Path]:
    """What to audit when the user names a Python; nothing for any other file."""
    if not _INTERPRETER.fullmatch(path.name) or path.absolute().parent.name != "bin":
        return []
    prefix = path.parent.parent if path.parent.name == "bin" else Path("..")
    if os.path.exists(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta"):
        return [prefix, *_inherited(prefix)]
    real = real_path(path)
    return _system_sites(real.parent.parent, real.name)


def _system_sites(prefix: Path, python: str) -> list[Path]:
    """The folders of a system's Python packages. Its prefix also holds everything else."""
    places = (f"lib*/{python}*/site-packages", f"local/lib*/{python}/*-packages")
    patterns = (*places, "lib/python3/dist-packages")
    found = {real_path(folder) for pattern in patterns for folder in prefix.glob(pattern)}
    return sorted(folder for folder in found if os.listdir(folder))


def _inherited(prefix: Path) -> list[Path]:
    config = prefix / "pyvenv.cfg"
    text = config.read_text(encoding="utf-8", errors="replace") if config.is_file() else ""
    if not re.search(r"(?im)^include-system-site-packages *= *true", text):
        return []
    base = real_path(prefix / "bin/python")
    return _system_sites(base.parent.parent, base.name)


def interpreter_of(site: Path) -> Path | None:
    """The interpreter that a site-packages folder belongs to, by the layout."""
    match = _SITE.fullmatch(site.as_posix())
    return Path(match["prefix"], "bin", match["name"]) if match else None


def python_of(interpreter: Path) -> Python:
    """Which Python an interpreter is, by its name, as in `python3.13t`."""
    kind, major, minor, flags = re.split(r"(\d)\.(\d+)", interpreter.name)
    if kind == "pypy":
        return Python("pp", (int(major), int(minor)), f"pypy{major}{minor}_pp73")
    return Python("cp", (int(major), int(minor)), f"cp{major}{minor}{flags}")
