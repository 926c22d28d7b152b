"""A package's own library, which its Python names and loads, but which is not where it looks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.file_names import library_stem
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.python.events import Reason
from packaging_tool.model.python.source.modules import parent_of, source_key, top_of

from .context import Context

_A_VERSION_FOLLOWS = re.compile(rb"\.so[.*]")


class LostLibrary(NamedTuple):
    """A library that has its package's name, and is not in that package."""

    name: str
    module: str  # the location of the Python that spells the name
    wheel_label: str
    distribution: str
    strays: list[Binary]  # under a longer name, or outside the package
    is_certain: bool  # that nothing else is meant to provide it


def lost_libraries(context: Context) -> Iterator[LostLibrary]:
    """Such a path is usually searched for, so the load itself cannot be followed."""
    scenarios = context.scenarios
    environment, index = scenarios.environment, scenarios.plan.index
    if scenarios.is_recorded or context.only_loaded or not environment.is_promised:
        return
    for package in sorted(set(map(top_of, scenarios.plan.loader_modules)) & index.sources.keys()):
        distribution = environment.owner(index.sources[package])
        holders = (each for each in environment.inputs if distribution in each.distributions)
        item = next(holders, None)
        if not item or item.role is not Role.MAIN:
            continue
        own_tags = item.tags if item.wheel else item.distributions[distribution].tags
        if all(tag.platform == "any" for tag in own_tags):
            continue  # it is a binding to a library of the system
        if any(package in name for name in environment.absent_dependencies(distribution)):
            continue
        for name, module in _spelled_names(context, package).items():
            files = (*environment.binaries, *environment.rejects)
            strays = [file for file in files if library_stem(file.file_name) == library_stem(name)]
            if not any(_may_be_loaded(context, file, name) for file in strays):
                takes_versions = _A_VERSION_FOLLOWS.search(index.text(source_key(module)))
                is_renamed = not takes_versions and any(file.file_name != name for file in strays)
                own = (file for file in files if file.distribution == distribution)
                has_no_code = all(top_of(file.location).endswith(".libs") for file in own)
                is_certain = is_renamed or has_no_code
                yield LostLibrary(name, module, item.label, distribution, strays, is_certain)


def _spelled_names(context: Context, package: str) -> dict[str, str]:
    """As `libfoo.so` for `foo`, in the code that loads or in a module that this imports."""
    plan = context.scenarios.plan
    mentions = context.knowledge.importers(plan).mentions
    loaders = [key for key in plan.loader_modules if top_of(key) == package]
    near = [*loaders, *(mention.key for key in loaders for mention in mentions.of(key))]
    quoted = re.compile(rb"""['"](_?lib_?%b\.so)['"]""" % re.escape(package.encode()))
    return {
        name.decode(): plan.index.sources[key]
        for key in near
        if top_of(key) == package and key in plan.index.sources
        for name in quoted.findall(plan.index.text(key))
    }


def _may_be_loaded(context: Context, file: Binary, name: str) -> bool:
    if file.file_name == name:
        return parent_of(file.location) not in ("lib", "lib64")
    doubts = (scenario.uncertainty for scenario in context.scenarios.loading(file))
    return any(not doubt or doubt.reason is Reason.CONDITION for doubt in doubts)
