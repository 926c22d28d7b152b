"""Two files put one name into one registry."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from packaging_tool.analysis import advice
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.knowledge import Knowledge
from packaging_tool.analysis.problem import Harm, Problem, Stop
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.wording import count, short_symbol
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import GLOBAL
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Registry, matches
from packaging_tool.model.python.events import Certainty
from packaging_tool.model.scenarios.plugins import interfaces_of
from packaging_tool.model.scenarios.scenario import Scenario

from .rule import RULE

if TYPE_CHECKING:  # the disassembler is imported only when a registry is shared
    from packaging_tool.analysis.registrations import Registration

# What each file registers; None where its code cannot be read.
_Registered = dict[Binary, "list[Registration] | None"]
_FEW_NAMES = 3  # that a project may have taken from the library by chance


def check(context: Context) -> Iterator[Problem]:
    for (registry, owner), users in context.shared_registries.items():
        registered = _registered(context.knowledge, registry, [owner, *users])
        registered = _with_those_of_programs(context, registry, registered)
        others: _Registered = {}
        for user in users:
            sides = {owner: registered[owner], user: registered[user]}
            problems = list(_among(context, registry, owner, sides))
            yield from problems
            # Two files that both repeat the owner's names have no fault of their own with those.
            sure = [problem for problem in problems if not problem.doubts]
            repeated = {name for problem in sure for name in problem.names}
            rest = [entry for entry in registered[user] or () if entry.name not in repeated]
            if not sure:
                others[user] = registered[user]
            elif rest and not _has_own_copy(user, registry):
                others[user] = rest
        yield from _among(context, registry, owner, others)


def _among(
    context: Context, registry: Registry, owner: Binary, registered: _Registered
) -> Iterator[Problem]:
    for pair in _suspects(registry, registered):
        yield from _problems(context, registry, owner, {file: registered[file] for file in pair})


def _problems(
    context: Context, registry: Registry, owner: Binary, sides: _Registered
) -> Iterator[Problem]:
    """Ever surer ways in which two files collide in the registry of `owner`."""
    surest = None
    for scenario in context.scenarios.either_order(*sides):
        if surest is not None and scenario.certainty >= surest:
            continue
        owners = {context.routes.owner(scenario.process, file, registry) for file in sides}
        if owners == {owner} and (problem := _judge(context, scenario, registry, sides)):
            yield problem
            surest = scenario.certainty
            if surest is Certainty.SURE:
                return


def _registered(knowledge: Knowledge, registry: Registry, files: list[Binary]) -> _Registered:
    """Of the largest file, only the names that another has too."""
    found: _Registered = dict.fromkeys(files)
    *smaller, largest = sorted(files, key=lambda file: file.elf.size)
    for file in smaller:
        if code := knowledge.startup(file):
            found[file] = code.registrations(registry)
    if code := knowledge.startup(largest):
        names = frozenset(entry.name for some in found.values() for entry in some or ())
        found[largest] = code.registered_among(registry, names)
    return found


def _with_those_of_programs(
    context: Context, registry: Registry, found: _Registered
) -> _Registered:
    """Adds the names of plugins that their program has registered by the time it loads them."""
    found = dict(found)
    for plugin in filter(interfaces_of, list(found)):
        ways = (way for way in context.scenarios.loading(plugin) if not way.is_recorded)
        for program, process in {way.program: way.process for way in ways if way.program}.items():
            own = [
                file
                for file in found
                if file in process.objects and process.objects[file].root is program
            ]
            known = {entry.name for file in own for entry in found[file] or ()}
            for name, file in itertools.product(
                {entry.name for entry in found[plugin] or ()} - known, own
            ):
                from packaging_tool.analysis.late_registrations import registered_by_program

                if late := registered_by_program(file, program, registry, name):
                    found[file] = [*(found[file] or ()), late]
    return found


def _has_own_copy(file: Binary, registry: Registry) -> bool:
    return not registry.is_borrowed(file.symbols.imports)


def _suspects(registry: Registry, registered: _Registered) -> list[tuple[Binary, Binary]]:
    """The pairs that might collide: those with a name in common, and those with two copies."""
    files = list(registered)
    pairs = list(
        itertools.combinations((file for file in files if _has_own_copy(file, registry)), 2)
    )
    holders: dict[str, dict[Binary, None]] = {}
    for file, registrations in registered.items():
        for registration in registrations or ():
            holders.setdefault(registration.name, {})[file] = None
    for group in dict.fromkeys(map(tuple, holders.values())):
        pairs += itertools.combinations(group, 2)
    return list(dict.fromkeys(pairs))


def _judge(
    context: Context, scenario: Scenario, registry: Registry, sides: _Registered
) -> Problem | None:
    library = registry.library
    first, second = scenario.in_load_order(sides)
    in_load_order = {first: sides[first], second: sides[second]}
    names = _colliding_names(context, scenario, registry, in_load_order)
    doubts = []
    if names:
        is_inner = any(entry.part_of for entry in sides[second] or () if entry.name == names[0])
        noun = "the name" if is_inner else registry.noun
        others = f", like {count(len(names) - 1, 'other')}" if names[1:] else ""
        what = f"{noun} '{names[0]}' is registered twice{others}"
        entries = [entry for entry in sides[first] or () if entry.name in names]
        if entries and not any(entry.is_certain for entry in entries):
            doubts.append(Doubt(f"the program calls the code in {first} that registers it"))
    elif names is None and _has_own_copy(first, registry) and _has_own_copy(second, registry):
        if not (context.copy_in(first, library) and context.copy_in(second, library)):
            doubts.append(Doubt(f"both files hold the parts of {library} that register names"))
        elif not _copies_repeat_names(context, scenario, registry, (first, second)):
            return None
        what = (
            f"two copies of {library} register each {registry.noun} in one table (judged from "
            "bindings alone: their start-up code was not read)"
        )
    else:
        return None

    files, hops = {}, []
    for file in (first, second):
        files[file] = context.loaded_as(scenario, file, library)
        if route := context.routes.hops(scenario.process, file, registry):
            files[file] += f"; its {short_symbol(route[0].symbol)} binds to {route[0].target}"
            hops += route
    owner = context.routes.owner(scenario.process, first, registry)
    files.setdefault(owner, f"{context.loaded_as(scenario, owner, library)}; holds the registry")
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        stop=Stop("abort"),
        what=what,
        only_if=doubts,
        fix=partial(_advice, context, scenario, registry, (first, second), owner, names or []),
        files=files,
        affected=[] if owner in (first, second) else [owner],
        cause=(library, owner),
        names=names or (),
        library=library,
        scenario=scenario,
        hops=hops,
    )


def _advice(
    context: Context,
    scenario: Scenario,
    registry: Registry,
    pair: tuple[Binary, Binary],
    owner: Binary,
    names: list[str],
) -> str:
    library, noun = registry.library, registry.noun
    borrowers = [file for file in pair[::-1] if not _has_own_copy(file, registry)]
    if not borrowers:
        victim = pair[1] if owner is not pair[1] else pair[0]
        return advice.separate(context, scenario, victim, owner, library)
    file = next(filter(advice.can_change, borrowers), borrowers[0])
    other = pair[0] if file is pair[1] else pair[1]
    # Names that come with the library's own code are not the project's to rename.
    code = [
        name for name in common(file.symbols.exports, other.symbols.exports) if library.owns(name)
    ]
    has_its_code = any(file.symbols.definition(name).binding == GLOBAL for name in code)
    if library.copy and (has_its_code or (other is owner and len(names) > _FEW_NAMES)):
        return (
            f"remove {library}'s static archives from the link of {file}, and take that code "
            f"from {owner}: the {noun} is {library}'s own"
        )
    if other is owner and context.copy_in(owner, library):
        return f"rename the {noun} in {file}: {owner} already has one of that name"
    return f"define the {noun} in only one of the files, or rename it in {file}"


def _colliding_names(
    context: Context, scenario: Scenario, registry: Registry, in_load_order: _Registered
) -> list[str] | None:
    """In the order in which the second file registers them. None if the code cannot be read."""
    process = scenario.process
    first, second = in_load_order
    sides = []
    for file, registrations in in_load_order.items():
        if registrations is None:
            return None
        sides.append(
            {
                registration.name: registration
                for registration in registrations
                if registration.program in (None, scenario.program)
                and all(process.provider(file, name) is file for name in registration.through)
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

    # If both libraries register foo.proto, report foo.proto, and not each message in it.
    repeated = [
        entry
        for entry in sides[1].values()
        if entry.name in sides[0] and entry.part_of not in sides[0]
    ]
    names = [entry.name for entry in repeated if not happens_once(sides[0][entry.name], entry)]
    if registry.lazy_names and {first, second} <= _lazy_creators(context, scenario, registry):
        at_load = [name for name in names if not sides[1][name].through]
        names = [*at_load, *registry.lazy_names, *names]
    return list(dict.fromkeys(names))


def _lazy_creators(context: Context, scenario: Scenario, registry: Registry) -> set[Binary | None]:
    """The copies whose own code is asked, by anyone's start-up code, for the built-in names."""
    creators: set[Binary | None] = set()
    for file, loaded in scenario.process.objects.items():
        is_a_borrower = registry in context.routes.leaves(loaded.bindings)
        takes_part = is_a_borrower or context.copy_in(file, registry.library)
        if takes_part and (code := context.knowledge.startup(file)):
            creators.update(map(loaded.bindings.provider, code.triggers(registry)))
    return creators


def _copies_repeat_names(
    context: Context, scenario: Scenario, registry: Registry, pair: tuple[Binary, Binary]
) -> bool:
    """Whether two copies that share a table both add the library's own names to it."""
    library = registry.library
    copies = [context.copy_in(file, library) for file in pair]
    for component in library.components:
        if component.registers and all(copy and copy.holds(component) for copy in copies):
            return True
    # Each copy that runs its own code over the shared table adds the built-in names to it.
    routes = [context.routes.hops(scenario.process, file, registry) for file in pair]
    own_code = all(not route or not matches(registry.route[0], route[0].symbol) for route in routes)
    return own_code and bool(registry.lazy_names)
