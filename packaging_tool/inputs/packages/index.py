"""Where packages come from, and for which Python and machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

RESOLUTIONS = ("highest", "lowest-direct")


@dataclass(frozen=True, kw_only=True)
class Index:
    """Where to look for packages, and what for. What is left out is as uv is configured."""

    url: str = ""
    find_links: Sequence[str | os.PathLike[str]] = ()
    no_index: bool = False
    offline: bool = False
    python_version: str = ""  # as in `3.12`
    platform: str = ""  # as in `manylinux_2_28_aarch64`
    resolution: str = ""  # one of RESOLUTIONS

    def __repr__(self) -> str:
        return "Index(...)"  # a URL may hold a password
