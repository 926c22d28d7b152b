"""What a target takes from the build's environment: a binding library, and pkg-config packages."""

import functools
import importlib.util
import shlex
from pathlib import Path

from packaging_tool.base.errors import BuildError

from .targets import Project, Target
from .toolchain import environment_words, output_of, program

NANOBIND = "nanobind"
_FIRST_STABLE_NANOBIND = (3, 12)  # the limited API lacks what it needs before this


def binding_flags(project: Project, target: Target) -> list[str]:
    """Flags that a binding library's own source must share with its users."""
    folder = _package_folder(target)
    words = ["-isystem", str(folder / "include")]
    if project.limited_api:
        _check_limited_api(project.limited_api, target)
    if target.bindings == NANOBIND:
        words += ["-isystem", str(folder / "ext/robin_map/include")]
        defines = (*project.flags.defines, *target.flags.defines)
        chosen = [define for define in defines if define.startswith("NB_")]
        if not any(define.startswith("NB_DOMAIN=") for define in chosen):
            chosen.append(f"NB_DOMAIN={project.identifier}")
        words += [f"-D{define}" for define in chosen]
    return words


def nanobind_source(target: Target) -> Path:
    return _package_folder(target) / "src/nb_combined.cpp"


def _package_folder(target: Target) -> Path:
    spec = importlib.util.find_spec(target.bindings)
    if not spec or not spec.origin:
        raise target.table.error(
            "bindings",
            f"{target.bindings} is not installed; add it to the build's requirements: "
            f'[build-system] requires = [..., "{target.bindings}"] (build-system.requires)',
        )
    return Path(spec.origin).parent


def _check_limited_api(version: tuple[int, int], target: Target) -> None:
    if target.bindings != NANOBIND:
        raise target.table.error("bindings", "pybind11 cannot be built with py-limited-api")
    if version < _FIRST_STABLE_NANOBIND:
        raise target.table.error("bindings", 'nanobind needs py-limited-api = "cp312" or later')


def package_flags(target: Target, option: str) -> list[str]:
    """`option` is `--cflags` or `--libs`."""
    words = []
    for package in target.packages:
        try:
            words += _ask_pkg_config(option, package)
        except BuildError as error:
            raise target.table.error("pkg-config", str(error)) from error
    return words


@functools.cache
def _ask_pkg_config(option: str, package: str) -> list[str]:
    tool = program(environment_words("PKG_CONFIG") or ["pkg-config"], "PKG_CONFIG", "pkg-config")
    return shlex.split(output_of([*tool, option, "--", package]))
