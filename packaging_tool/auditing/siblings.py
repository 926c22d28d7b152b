"""Compare the wheels of one release with each other."""

from collections.abc import Sequence

from packaging_tool.analysis.problem import Problem
from packaging_tool.inputs import tags
from packaging_tool.inputs.model import Input, Role
from packaging_tool.rules import lost_modules


def differences(inputs: Sequence[Input]) -> list[Problem]:
    """A module that a wheel lacks, though most of its like have it."""
    releases: dict[tuple[str, str, frozenset[str]], list[Input]] = {}
    for item in inputs:
        is_native = tags.platforms(item) and not tags.is_for_another_loader(item)
        if item.wheel and item.role is Role.MAIN and is_native and not item.fetched_for:
            kinds = frozenset(tag.interpreter[:2] for tag in item.tags)  # PyPy has other modules
            releases.setdefault((item.distribution, item.version, kinds), []).append(item)
    problems: list[Problem] = []
    for wheels in releases.values():
        modules = {wheel: lost_modules.modules_of(wheel) for wheel in wheels}
        for wheel in wheels:
            others = [other for other in wheels if other is not wheel]
            alike = [other for other in others if tags.platforms(other) == tags.platforms(wheel)]
            for key in sorted({key for other in others for key in modules[other]} - modules[wheel]):
                having = [other for other in others if key in modules[other]]
                # A module for one kind of CPU is rightly absent from all wheels for the others.
                near = [other for other in alike if other in having]
                if (near and 2 * len(near) >= len(alike)) or (len(others) > 1 and having == others):
                    problems += lost_modules.beside_its_siblings(wheel, key, (near or having)[0])
    return problems
