"""Ask the loader model what a host's new LLVM or MLIR code would meet."""

from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.routes import Routes
from packaging_tool.elf.symbols import GLOBAL, Symbol
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Registry
from packaging_tool.model.scenarios.inferred import inferred
from packaging_tool.model.scenarios.simulator import Simulator
from packaging_tool.model.scenarios.view import Scenarios

from .supply import LinkSymbols, Supply


def meetings(
    simulator: Simulator,
    scenarios: Scenarios,
    host: Binary,
    supply: Supply,
    hides: bool,
    knowledge: Knowledge,
    linked: LinkSymbols,
) -> Iterator[tuple[bool, str]]:
    """(whether it aborts, why) for each copy that would share the host's registry."""
    library, registry = supply.library, supply.library.registry
    if not registry or not any(part.registers for part in library.components):
        return
    changes = {host: host}
    if not supply.has_copy and not (hides and supply.is_new_copy):
        changes[host] = _with_registry_code(host, registry, defined=supply.is_new_copy)
        for file in simulator.environment.binaries:
            links_host = file.elf.is_program and any(
                scenario.has([host]) for scenario in scenarios.loading(file)
            )
            if links_host and _exports_once_relinked(file, registry, knowledge, linked):
                changes[file] = _with_registry_code(file, registry, defined=True)
    changed = inferred(simulator.on(simulator.environment.with_replaced(changes)))
    routes, new_host = Routes(), changes[host]
    for file in simulator.environment.binaries:
        copy, other = knowledge.copies(file).get(library.name), changes.get(file, file)
        if not copy or file in (host, supply.lender):
            continue
        for scenario in changed.either_order(new_host, other):
            owners = {routes.owner(scenario.process, file, registry) for file in (new_host, other)}
            if len(owners) > 1:
                continue
            twice = [part.name for part in supply.added if part.registers and copy.holds(part)]
            if twice and not scenario.uncertainty:
                what = f"{library.title} {twice[0]} would register each {registry.noun}"
                yield True, f"{scenario} would abort: {what} here and in {file.name}"
            else:
                yield (
                    False,
                    f"in {scenario}, its {library.title} would mix with {file.name}",
                )
            if not scenario.uncertainty:
                break


def _with_registry_code(file: Binary, registry: Registry, defined: bool) -> Binary:
    versions = sorted(file.elf.defined_versions)
    version = versions[-1] if versions and defined else ""
    route = registry.route if defined else registry.route[:1]
    symbols = file.symbols.with_added(Symbol(n, defined=defined, version=version) for n in route)
    return replace(file, elf=replace(file.elf, symbols=symbols))


def _exports_once_relinked(
    program: Binary, registry: Registry, knowledge: Knowledge, linked: LinkSymbols
) -> bool:
    """A linker exports from a program whatever the program's libraries also name."""
    if registry.library.name not in knowledge.copies(program):
        return False
    symbol = linked(program).get(registry.route[0])
    return symbol is None or (symbol.binding == GLOBAL and symbol.visible)
