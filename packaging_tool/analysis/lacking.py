"""System libraries that Python code asks for by name, and that a known system lacks."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.file_names import library_stem
from packaging_tool.inputs.environments import system_for
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.systems import System
from packaging_tool.model.python.events import OpenLibrary, outside_key
from packaging_tool.model.python.importers import Extent, Failing

from .context import Context


class Lack(NamedTuple):
    """An import that fails for want of a library."""

    name: str
    system: System
    input: Input
    distribution: str
    witness: Failing
    is_central: bool  # much of the distribution fails


def lacking_libraries(context: Context) -> Iterator[Lack]:
    """Only those of which the system has no release at all, since such code tries several names."""
    scenarios, seen = context.scenarios, set()
    environment, plan = scenarios.environment, scenarios.plan
    if scenarios.is_fixed or context.only_loaded:
        return
    own = {library_stem(file.file_name) for file in environment.files.values()}
    for key in plan.active:
        location = plan.index.sources[key]
        item = next(item for item in environment.inputs if location in item.sources)
        system, distribution = environment.system or system_for(item), environment.owner(location)
        if item.role is not Role.MAIN or not system.files:
            continue
        events = (event for event in plan.events(key) if isinstance(event, OpenLibrary))
        for name in (event.target for event in events if event.by_name and ".so" in event.target):
            stem = library_stem(name)
            if (distribution, stem) in seen or stem in own or stem in system.files.library_stems:
                continue
            seen.add((distribution, stem))
            root = Failing(outside_key(name), "OSError")
            spread = context.knowledge.importers(plan).spread(distribution, root)
            if spread.witness and spread.extent >= Extent.SOME_PUBLIC_MODULES:
                is_central = spread.extent >= Extent.MANY_PUBLIC_MODULES
                yield Lack(name, system, item, distribution, spread.witness, is_central)
