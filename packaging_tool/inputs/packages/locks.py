"""`pylock.toml` files, from which uv cannot leave a package out."""

import re
from collections.abc import Collection
from pathlib import Path

import tomli_w
from packaging.utils import canonicalize_name

from packaging_tool.base.tables import read_toml


def is_lock(path: Path) -> bool:
    return bool(re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name))


def copy_without(lock: Path, names: Collection[str], folder: Path) -> Path:
    """uv has read the lock already, so its form is right."""
    data = read_toml(lock)
    data["packages"] = [
        package for package in data["packages"] if canonicalize_name(package["name"]) not in names
    ]
    for package in data["packages"]:
        others = (package.get(key, {}) for key in ("sdist", "archive", "directory"))
        for file in (*package.get("wheels", ()), *others):
            if "path" in file:
                file["path"] = str(lock.absolute().parent / file["path"])
    copy = folder / "pylock.toml"
    copy.write_text(tomli_w.dumps(data), encoding="utf-8")
    return copy
