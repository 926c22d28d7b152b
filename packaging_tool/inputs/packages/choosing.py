"""Which Pythons and machines to fetch for."""

import re
import sys
from collections.abc import Iterator
from platform import machine as this_machine

from packaging.tags import sys_tags

from packaging_tool.base.errors import ConfigError
from packaging_tool.inputs import tags
from packaging_tool.inputs.model import Input
from packaging_tool.inputs.targets import Platform, Python, Target

from .index import Index


def stated_target(index: Index) -> Target:
    """What the flags say; for the rest, this Python and this machine."""
    own = next(iter(sys_tags()))
    python = Python(own.interpreter.rstrip("0123456789"), sys.version_info[:2], own.abi)
    if index.python_version:
        match = re.fullmatch(r"3\.(\d{1,2})(?:\.\d+)?(t?)", index.python_version)
        if not match:
            raise ConfigError(
                f"--python-version: expected one like 3.12, not {index.python_version!r}"
            )
        python = Python("cp", (3, int(match[1])), f"cp3{match[1]}{match[2]}")
    platform_tag = index.platform or _this_platform()
    platform, glibc = tags.platform_of(platform_tag), tags.glibc_of(platform_tag)
    if platform.c_library == "other":
        raise ConfigError(
            f"--platform: expected one like manylinux_2_28_x86_64, not {platform_tag!r}"
        )
    return Target(
        python,
        _with_c_library(platform),
        "{}_{}".format(*glibc) if glibc else "",
    )


def _this_platform() -> str:
    """On another system, the Linux machine of its kind."""
    machine = {"arm64": "aarch64", "AMD64": "x86_64"}.get(this_machine(), this_machine())
    portable = (
        tag.platform for tag in sys_tags() if tag.platform.startswith(("manylinux", "musllinux"))
    )
    return next(portable, f"linux_{machine}")


def _with_c_library(platform: Platform) -> Platform:
    return Platform(platform.machine, platform.c_library or "glibc")


def targets_of(item: Input, stated: Target) -> Iterator[Target]:
    """Where an input is installed. A wheel for many Pythons takes the stated one, if that fits."""
    if tags.is_for_another_loader(item):
        return
    pythons = [python for python in tags.pythons([item]) if tags.fits_python(item, python)]
    python = stated.python if stated.python in pythons or not pythons else pythons[0]
    for platform in sorted(set(map(_with_c_library, tags.platforms(item)))) or [stated.platform]:
        glibc = stated.glibc if platform == stated.platform else ""
        own = tags.oldest_glibc(item)
        if glibc and own and own > tuple(map(int, glibc.split("_"))):
            glibc = ""  # it cannot be installed here, so it is judged where it can
        yield Target(python, platform, glibc)
