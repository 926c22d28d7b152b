"""A package's own library, which its Python names and loads, but which is not where it looks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.file_names import library_stem
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.model.python.events import Reason
from packaging_tool.model.python.source.modules import parent_of, top_of

from .context import Context

_DEFAULT_DESTINATIONS = ("lib", "lib64")
# Code that may find a file under a longer name, or in one of those folders.
_MAY_LIST_FILES = rb"(glob|walk|listdir|iterdir|scandir|files)\(|\.files\b"
_MAY_ADD_A_VERSION = re.compile(rb"\.so[.*]|" + _MAY_LIST_FILES)
_MAY_LOOK_IN_LIB = re.compile(rb"""['"/]lib(64)?['"/]|""" + _MAY_LIST_FILES)


class LostLibrary(NamedTuple):
    """A library that has its package's name, and is not in that package."""

    name: str
    module: str  # the location of the Python that spells the name
    input: Input
    distribution: str
    strays: list[Binary]  # under a longer name, or outside the package
    is_certain: bool  # that the code finds it nowhere


def lost_libraries(context: Context) -> Iterator[LostLibrary]:
    """Such a path is usually searched for, so the load itself cannot be followed."""
    scenarios = context.scenarios
    environment, index = scenarios.environment, scenarios.plan.index
    if scenarios.is_recorded or context.only_loaded or not environment.is_promised:
        return
    for package in sorted(set(map(top_of, scenarios.plan.loader_modules)) & index.sources.keys()):
        distribution = index.owner(package)
        holders = (each for each in environment.inputs if distribution in each.distributions)
        item = next(holders, None)
        if not item or item.role is not Role.MAIN:
            continue
        own_tags = item.tags if item.wheel else item.distributions[distribution].tags
        if all(tag.platform == "any" for tag in own_tags):
            continue  # it is a binding to a library of the system
        for lost in _lost_by(context, package, item, distribution):
            if not any(package in name for name in environment.absent_dependencies(distribution)):
                yield lost


def _lost_by(
    context: Context, package: str, item: Input, distribution: str
) -> Iterator[LostLibrary]:
    environment, index = context.scenarios.environment, context.scenarios.plan.index
    files = (*environment.binaries, *environment.rejects)
    quoted = re.compile(rb"""['"](_?lib_?%b\.so)['"]""" % re.escape(package.encode()))
    near = _near_the_loader(context, package)
    likely = (key for key in near if f"{package}.so".encode() in index.text(key))
    spelled = {name.decode(): key for key in likely for name in quoted.findall(index.text(key))}
    for name, key in spelled.items():
        strays = [file for file in files if library_stem(file.file_name) == library_stem(name)]
        if any(_may_be_loaded(context, file, name) for file in strays):
            continue
        if strays:
            is_renamed = any(file.file_name != name for file in strays)
            finds_it = _MAY_ADD_A_VERSION if is_renamed else _MAY_LOOK_IN_LIB
            is_certain = not finds_it.search(index.text(key))
        else:  # what auditwheel has bundled is there only for the library that is gone
            own = (file for file in files if file.distribution == distribution)
            is_certain = all(top_of(file.location).endswith(".libs") for file in own)
        yield LostLibrary(name, index.sources[key], item, distribution, strays, is_certain)


def _near_the_loader(context: Context, package: str) -> list[str]:
    """The package's modules that load libraries, and those of it that they import."""
    plan = context.scenarios.plan
    loaders = [key for key in plan.loader_modules if top_of(key) == package]
    near = [*loaders, *(mention.key for key in loaders for mention in plan.mentions.of(key))]
    return sorted({key for key in near if top_of(key) == package and key in plan.index.sources})


def _may_be_loaded(context: Context, file: Binary, name: str) -> bool:
    if file.file_name == name:
        return parent_of(file.location) not in _DEFAULT_DESTINATIONS
    doubts = (scenario.uncertainty for scenario in context.scenarios.loading(file))
    return any(not doubt or doubt.reason is Reason.CONDITION for doubt in doubts)
