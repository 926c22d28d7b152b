"""What a distribution declares that it needs."""

import re

from packaging.utils import canonicalize_name

from .model import Input

_FIELD = re.compile(rb"^Requires-(Dist|Python): *(.+?)\r?$", re.MULTILINE | re.IGNORECASE)


def is_metadata(location: str) -> bool:
    return location.endswith(".dist-info/METADATA")


def add_metadata(item: Input, distribution: str, content: bytes) -> None:
    headers = re.split(rb"\r?\n\r?\n", content, maxsplit=1)[0]
    requires = item.requires.setdefault(distribution, [])
    for kind, value in _FIELD.findall(headers):
        if kind.lower() == b"dist":
            requires.append(value.decode(errors="replace"))
        else:
            item.requires_python = value.decode(errors="replace")


def required_name(requirement: str) -> str:
    """Empty for what only an extra needs."""
    name = re.match(r"[\w.-]*", requirement)
    is_extra = re.search(r"\bextra\b", requirement.partition(";")[2])
    return canonicalize_name(name[0]) if name and not is_extra else ""
