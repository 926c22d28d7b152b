"""Read a wheel that uv has unpacked into its cache, as the wheel itself would be read."""

import functools
import os
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import canonicalize_name

from packaging_tool.inputs import tags
from packaging_tool.inputs.folder import read_among_others, read_source
from packaging_tool.inputs.model import Input, Role, Source, is_text
from packaging_tool.inputs.targets import Target
from packaging_tool.inputs.wheel import add_elf, installed_name


def read_unpacked(dist_info: Path, role: Role, target: Target) -> Input:
    name, _, version = dist_info.stem.partition("-")
    root = dist_info.parent
    wheel = Input("", role, wheel=root, distribution=canonicalize_name(name), version=version)

    for folder, _, files in os.walk(root):
        prefix = os.path.relpath(folder, root) + "/"
        for file in files:
            _add(wheel, (prefix + file).removeprefix("./"), Path(folder, file))
    wheel.sort_files()
    wheel.tags = _tags(wheel, target)
    wheel.label = f"{name}-{version}-{min(map(str, wheel.tags))}"
    return wheel


def _add(wheel: Input, member: str, file: Path) -> None:
    location = installed_name(member)[1]
    if is_text(location):
        wheel.add_text(location, Source(file.stat().st_size, functools.partial(read_source, file)))
    elif elf := read_among_others(file, f"{wheel.distribution} {wheel.version}: {member}"):
        add_elf(wheel, member, elf)
    else:
        wheel.others.append(location)


def _tags(wheel: Input, target: Target) -> frozenset[Tag]:
    """uv does not keep the file's name, and `WHEEL` is out of date where a wheel was renamed."""
    stated = Input("", tags=wheel.distributions[wheel.distribution].tags)
    fits = tags.fits_python(stated, target.python) and tags.fits_platform(stated, target.platform)
    if stated.tags and fits and (tags.platforms(stated) or not wheel.binaries):
        return stated.tags
    policy = "musllinux_1_2" if target.platform.c_library == "musl" else "linux"
    interpreter = target.python.tag.removesuffix("t")
    return frozenset([Tag(interpreter, target.python.abi, f"{policy}_{target.platform.machine}")])
