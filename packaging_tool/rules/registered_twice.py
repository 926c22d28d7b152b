"""Two files put one name into one registry."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..elf.names import demangled
from ..elf.symbols import GLOBAL
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library, Registry, matches
from ..loader.scenario import Scenario
from .clash import Clash, Context
from .wording import count, hide_advice, running

if TYPE_CHECKING:  # the disassembler is imported only when a registry is shared
    from ..libraries.registrations import Registration


def check(context: Context) -> Iterator[Clash]:
    for (library, owner), users in _shared_registries(context).items():
        assert library.registry
        for first, second in _suspects(context, library, [owner, *users]):
            together = itertools.chain(
                context.model.together(first, second), context.model.together(second, first)
            )
            for scenario in together:
                owners = {
                    context.routes.owner(scenario.process, f, library) for f in (first, second)
                }
                if owners == {owner} and (
                    clash := _judge(context, scenario, library, first, second)
                ):
                    yield clash
                    if not scenario.doubt:
                        break


def _shared_registries(context: Context) -> dict[tuple[Library, Binary], dict[Binary, None]]:
    """For each registry, the other files that reach it in any scenario."""
    users: dict[tuple[Library, Binary], dict[Binary, None]] = {}
    for scenario in context.scenarios:
        for link in scenario.fresh:
            for library in sorted(context.routes.leaves(link.bindings), key=lambda one: one.name):
                owner = context.routes.owner(scenario.process, link.file, library)
                if owner is not link.file:
                    users.setdefault((library, owner), {})[link.file] = None
    return users


def _registrations(context: Context, file: Binary, registry: Registry) -> list[Registration] | None:
    code = context.knowledge.startup(file)
    return code.registrations(registry) if code else None


def _has_own_copy(file: Binary, registry: Registry) -> bool:
    return not registry.is_borrowed(file.symbols.imports)


def _suspects(
    context: Context, library: Library, files: list[Binary]
) -> list[tuple[Binary, Binary]]:
    """The pairs that might collide: those with a name in common, and those with two copies."""
    registry = library.registry
    assert registry
    pairs = list(itertools.combinations([f for f in files if _has_own_copy(f, registry)], 2))
    holders: dict[str, dict[Binary, None]] = {}
    *smaller, largest = sorted(files, key=lambda file: file.elf.size)
    for file in smaller:
        for registration in _registrations(context, file, registry) or ():
            holders.setdefault(registration.name, {})[file] = None
    if holders and (code := context.knowledge.startup(largest)):
        for name in code.registered_among(registry, holders):
            holders[name][largest] = None
    for group in dict.fromkeys(map(tuple, holders.values())):
        pairs += itertools.combinations(sorted(group, key=files.index), 2)
    return list(dict.fromkeys(pairs))


def _judge(
    context: Context, scenario: Scenario, library: Library, one: Binary, other: Binary
) -> Clash | None:
    registry = library.registry
    assert registry
    first, second = scenario.in_load_order((one, other))
    names = _colliding_names(context, scenario, library, first, second)
    if names is None and (severity := _from_bindings(context, scenario, library, first, second)):
        machine = first.elf.abi[0].removeprefix("EM_")
        problem = (
            f"two copies of {library.title} register each {registry.noun} in one table (judged "
            f"from bindings alone: the initialisers of this {machine} code were not read)"
        )
    elif names:
        severity = Severity.ERROR
        problem = f"{registry.noun} '{names[0]}' is registered twice"
        if len(names) > 1:
            problem += f", like {count(len(names) - 1, 'other')}"
    else:
        return None
    files, hops = {}, []
    for file in (first, second):
        files[file] = context.loaded_as(scenario, file, library)
        if route := context.routes.hops(scenario.process, file, library):
            files[file] += f"; its {demangled(route[0].symbol)} binds to {route[0].target.name}"
            hops += route
    owner = context.routes.owner(scenario.process, first, library)
    files.setdefault(owner, f"{context.loaded_as(scenario, owner, library)}; holds the registry")
    borrower = next((f for f in (second, first) if not _has_own_copy(f, registry)), None)
    if borrower:
        fix = (
            f"define the {registry.noun} in only one of the files, or rename it in {borrower.name}"
        )
    else:
        fix = hide_advice(owner if owner.elf.is_program else second if owner is first else first)
    message = f"{running(scenario)} aborts: {problem}"
    return Clash(
        severity, message, fix, files, (library, owner), names or (), library, scenario, hops
    )


def _colliding_names(
    context: Context, scenario: Scenario, library: Library, first: Binary, second: Binary
) -> list[str] | None:
    """In the order in which the second file registers them. None if the code cannot be read."""
    registry, process = library.registry, scenario.process
    assert registry
    sides = []
    for file in (first, second):
        registrations = _registrations(context, file, registry)
        if registrations is None:
            return None
        sides.append(
            {
                registration.name: registration
                for registration in registrations
                if all(process.provider(file, name) is file for name in registration.through)
            }
        )

    def happens_once(a: Registration, b: Registration) -> bool:
        if a.identity and a.identity == b.identity:
            return True
        name = a.object_symbol
        if name != b.object_symbol or name not in first.symbols.exports:
            return False
        # An inline variable has a guard, which is shared along with it.
        guarded = registry.object_registers_once or first.symbols.definition(name).binding != GLOBAL
        return guarded and process.provider(first, name) is process.provider(second, name)

    names = [n for n, b in sides[1].items() if n in sides[0] and not happens_once(sides[0][n], b)]
    if registry.lazy_names and {first, second} <= _lazy_creators(context, scenario, library):
        at_load = [name for name in names if not sides[1][name].through]
        names = [*at_load, *registry.lazy_names, *names]
    return list(dict.fromkeys(names))


def _lazy_creators(context: Context, scenario: Scenario, library: Library) -> set[Binary | None]:
    """The copies whose own code is asked, by anyone's start-up code, for the built-in names."""
    assert library.registry
    creators: set[Binary | None] = set()
    for file, link in scenario.process.links.items():
        takes_part = library in context.routes.leaves(link.bindings) or (
            file.elf.contents and library.name in context.knowledge.copies(file)
        )
        if takes_part and (code := context.knowledge.startup(file)):
            creators.update(map(link.bindings.provider, code.triggers(library.registry)))
    return creators


def _from_bindings(
    context: Context, scenario: Scenario, library: Library, first: Binary, second: Binary
) -> Severity | None:
    registry = library.registry
    assert registry
    if not (_has_own_copy(first, registry) and _has_own_copy(second, registry)):
        return None
    copies = [context.knowledge.copies(file).get(library.name) for file in (first, second)]
    if not all(copies):
        return Severity.WARNING
    for component in library.components:
        if component.registers and all(copy and copy.holds(component) for copy in copies):
            return Severity.ERROR
    # Each copy that runs its own code over the shared table adds the built-in names to it.
    routes = [context.routes.hops(scenario.process, file, library) for file in (first, second)]
    own_code = all(not route or not matches(registry.route[0], route[0].symbol) for route in routes)
    return Severity.ERROR if own_code and registry.lazy_names else None
