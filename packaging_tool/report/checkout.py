"""The line in the current checkout that a finding is best shown at."""

import glob
import os
from typing import NamedTuple

from packaging_tool.base.findings import Finding


class Line(NamedTuple):
    """A place in a file of the checkout."""

    path: str
    number: int


def line_of(finding: Finding) -> Line | None:
    """Where a copy is linked in, or else where it is loaded globally."""
    for site in (*(origin.location for origin in finding.origins), *finding._background.sites):
        name, _, number = site.rpartition(":")
        if number.isdecimal() and (path := _in_checkout(name)):
            return Line(path, int(number))
    return None


def _in_checkout(name: str) -> str | None:
    """An installed module's source may lie a folder or two further down, as under `src/`."""
    if os.path.isabs(name) or name.startswith(".."):
        is_inside = os.path.isfile(name) and not os.path.relpath(name).startswith("..")
        return os.path.relpath(name).replace(os.sep, "/") if is_inside else None
    for above in ("", "*/", "*/*/"):
        found = [path for path in glob.glob(above + glob.escape(name)) if not _is_built(path)]
        if len(found) == 1:
            return found[0].replace(os.sep, "/")
    return None


def _is_built(path: str) -> bool:
    return path.startswith(("build", "dist")) or "site-packages" in path
