"""Requirements files, as far as we must know them. uv reads them."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging_tool.inputs.model import real_path

_INCLUDE = re.compile(r"(?m)^[ \t]*(?:-[rc]|--requirements?|--constraints?)[ \t=]*(.+?)(?:\s#.*)?$")


def with_included(files: Iterable[Path]) -> list[Path]:
    """The files, and all that they include with `-r` or `-c`."""
    found = {real_path(file): file for file in files}
    pending = list(found.values())
    for file in pending:
        text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
        for name in _INCLUDE.findall(text.replace("\\\n", "")):
            included = file.parent / name.strip().strip("'\"").removeprefix("file://")
            if found.setdefault(real_path(included), included) is included:
                pending.append(included)
    return pending
