"""Judge inputs on a system that the user names, or for a stated Python and platform."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging_tool.analysis.problem import Problem
from packaging_tool.base.findings import Severity
from packaging_tool.inputs import tags
from packaging_tool.inputs.bundles import deploy
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.packages.choosing import stated_target
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.places import Place, platform_tag, python_version
from packaging_tool.inputs.prefixes import python_of
from packaging_tool.inputs.roots.pythons import Installation
from packaging_tool.inputs.systems import System
from packaging_tool.known.installing import install_command, variant_without
from packaging_tool.rules import wrong_tag

from .grading import grade


def index_for(system: System, index: Index) -> Index:
    """Packages by name are fetched for its Python, machine and C library."""
    version = python_version(system) or index.python_version
    return replace(index, python_version=version, platform=platform_tag(system))


def deploy_folders(inputs: Sequence[Input], index: Index) -> None:
    python = stated_target(index).python  # which also checks the platform
    for item in inputs:
        if item.import_root and item.role is Role.MAIN:
            deploy(item, python if index.python_version else None, index.platform)


def python_for(place: Place, inputs: Sequence[Input]) -> Installation | None:
    """The first on the system's PATH that the wheels can be installed in, or else the default."""
    wheels = [item for item in inputs if item.wheel and item.role is Role.MAIN]
    pythons = place.usual_pythons()
    for each in pythons:
        python = python_of(each.interpreter) if each.interpreter else None
        fitting = {
            item.distribution for item in wheels if python and tags.fits_python(item, python)
        }
        if fitting == {item.distribution for item in wheels}:
            return each
    return next(iter(pythons), None)


def installable(inputs: Sequence[Input], system: System) -> tuple[list[Input], list[Problem]]:
    """Of a matrix of wheels, only those for the system are judged."""
    kept = [item for item in inputs if not item.wheel or not _obstacle(item, system)]
    served = {item.distribution for item in kept}
    problems = [
        wrong_tag.not_installable(item, *obstacle)
        for item in inputs
        if item.role is Role.MAIN and item.distribution not in served
        if (obstacle := _obstacle(item, system))
    ]
    return kept, problems


def _obstacle(wheel: Input, system: System) -> tuple[str, bool] | None:
    """The system, described by what keeps the wheel out; and whether that is its Python."""
    platform = platform_tag(system)
    oldest = tags.promised_system(wheel).oldest
    is_too_old = oldest and system.may_be_before(oldest)
    if is_too_old or not tags.fits_platform(wheel, tags.platform_of(platform)):
        return f"{system.label}, which takes wheels up to {platform}", False
    python = python_of(system.interpreter) if system.interpreter else None
    if python and not tags.fits_python(wheel, python):
        return f"{system.label}, whose Python is {python.tag}", True
    return None


def with_the_line_to_add(problems: Sequence[Problem], system: System) -> Iterator[Problem]:
    """Every failure for want of a system library gets one command that installs them all."""
    needed = [each.lacks for each in problems if each.lacks and grade(each) is not Severity.NOTE]
    for problem in problems:
        if problem.lacks:
            libraries = needed if problem.lacks in needed else [problem.lacks]
            problem = replace(problem, fix=_advice(problem, libraries, system))
        yield replace(problem, system=system.label)


def _advice(problem: Problem, libraries: list[str], system: System) -> str:
    command, unknown = install_command(system, libraries)
    parts = [f"add to the Dockerfile: `RUN {command}`"] if command else []
    if unknown:
        parts.append(
            f"no package is known to have {', '.join(unknown)}: copy it into the image and run "
            "`ldconfig`, or bundle it with `auditwheel repair`"
        )
    for distribution in sorted(problem.distributions):
        if variant := variant_without(distribution, problem.lacks):
            parts.append(f"or use {variant}, which does not need {problem.lacks}")
    return "; ".join(parts)
