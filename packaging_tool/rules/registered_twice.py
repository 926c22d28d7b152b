"""Two files put one name into one registry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..elf.hashed import common
from ..elf.symbols import GLOBAL
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library, Registry, matches
from ..libraries.knowledge import Knowledge
from ..libraries.routes import linked_registries
from ..plan.events import Certainty
from ..scenarios.scenario import Scenario
from . import advice, duplicate_copy, mixed_copies
from .clash import Clash, Repair, Rule
from .context import Context, a_few_pairs
from .types_bound_twice import rehearse_types, types_bound_twice

if TYPE_CHECKING:  # the disassembler is imported only when a registry is shared
    from ..libraries.registrations import Registration

# What each file registers; None where its code cannot be read.
_Registered = dict[Binary, "list[Registration] | None"]
_MOST_OWN_NAMES = 3  # that a project may have taken from the library by chance


def check(context: Context) -> Iterator[Clash]:
    for (library, owner), users in context.shared_registries.items():
        registered = _registered(context.knowledge, library, [owner, *users])
        for pair in _suspects(library, registered):
            sides = {file: registered[file] for file in pair}
            has_doubtful = False
            for scenario in context.scenarios.either_order(*pair):
                if has_doubtful and scenario.uncertainty:
                    continue
                owners = {context.routes.owner(scenario.process, file, library) for file in pair}
                if owners == {owner} and (clash := _judge(context, scenario, library, sides)):
                    yield clash
                    if not scenario.uncertainty:
                        break
                    has_doubtful = scenario.uncertainty.certainty is Certainty.MAYBE
    yield from types_bound_twice(context)


def _rehearse(files: Sequence[Binary], knowledge: Knowledge) -> None:
    for (library, owner), users in linked_registries(files).items():
        _registered(knowledge, library, [owner, *users])
        for code in filter(None, map(knowledge.startup, (owner, *users))):
            code.has_opaque_calls()
            code.is_cut_short()
    rehearse_types(files, knowledge)


def _registered(knowledge: Knowledge, library: Library, files: list[Binary]) -> _Registered:
    """Of the largest file, only the names that another has too."""
    assert library.registry
    found: _Registered = dict.fromkeys(files)
    *smaller, largest = sorted(files, key=lambda file: file.elf.size)
    for file in smaller:
        if code := knowledge.startup(file):
            found[file] = code.registrations(library.registry)
    if code := knowledge.startup(largest):
        names = frozenset(one.name for some in found.values() for one in some or ())
        found[largest] = code.registered_among(library.registry, names)
    return found


def _has_own_copy(file: Binary, registry: Registry) -> bool:
    return not registry.is_borrowed(file.symbols.imports)


def _suspects(library: Library, registered: _Registered) -> list[tuple[Binary, Binary]]:
    """The pairs that might collide: those with a name in common, and those with two copies."""
    registry, files = library.registry, list(registered)
    assert registry
    pairs = list(a_few_pairs(file for file in files if _has_own_copy(file, registry)))
    holders: dict[str, dict[Binary, None]] = {}
    for file, registrations in registered.items():
        for registration in registrations or ():
            holders.setdefault(registration.name, {})[file] = None
    for group in dict.fromkeys(map(tuple, holders.values())):
        pairs += a_few_pairs(group)
    return list(dict.fromkeys(pairs))


def _judge(
    context: Context, scenario: Scenario, library: Library, sides: _Registered
) -> Clash | None:
    registry = library.registry
    assert registry
    first, second = scenario.in_load_order(tuple(sides))
    names = _colliding_names(
        context, scenario, library, {first: sides[first], second: sides[second]}
    )
    if names:
        severity = Severity.ERROR
        problem = Fact(
            "twice",
            noun=_noun(sides[second] or [], registry, names[0]),
            name=names[0],
            others=len(names) - 1 or None,
        )
    elif names is None and (guess := _from_bindings(context, scenario, library, first, second)):
        severity, problem = guess, Fact("each-twice", noun=registry.noun, library=library)
    else:
        return None
    files, hops = {}, []
    for file in (first, second):
        files[file] = context.loaded_as(scenario, file, library)
        if route := context.routes.hops(scenario.process, file, library):
            files[file] = Fact(
                "binds", loaded=files[file], symbol=route[0].symbol, target=route[0].target
            )
            hops += route
    owner = context.routes.owner(scenario.process, first, library)
    files.setdefault(owner, Fact("holds", loaded=context.loaded_as(scenario, owner, library)))
    return Clash(
        severity,
        Fact("aborts", scenario=scenario, problem=problem),
        _advice(context, scenario, library, (first, second), owner, names or []),
        files,
        (library, owner),
        names or (),
        library,
        scenario,
        hops,
    )


def _noun(registrations: list[Registration], registry: Registry, name: str) -> str | Fact:
    found = (one for one in registrations if one.name == name)
    return Fact("inner-name") if any(one.part_of for one in found) else registry.noun


def _advice(
    context: Context,
    scenario: Scenario,
    library: Library,
    pair: tuple[Binary, Binary],
    owner: Binary,
    names: list[str],
) -> Fact:
    assert library.registry
    borrowers = [file for file in pair[::-1] if not _has_own_copy(file, library.registry)]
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
    if library.copy and (has_its_code or (other is owner and len(names) > _MOST_OWN_NAMES)):
        return Fact(
            "drop-the-archives", file=file, library=library, owner=owner, noun=library.registry.noun
        )
    if other is owner and context.copy_in(owner, library):
        return Fact("rename-yours", file=file, noun=library.registry.noun, owner=owner)
    return Fact("define-once", file=file, noun=library.registry.noun)


def _colliding_names(
    context: Context, scenario: Scenario, library: Library, in_load_order: _Registered
) -> list[str] | None:
    """In the order in which the second file registers them. None if the code cannot be read."""
    registry, process = library.registry, scenario.process
    assert registry
    first, second = in_load_order
    sides = []
    for file, registrations in in_load_order.items():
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

    # What a file defines is of no more interest once the file itself is there twice.
    repeated = [
        one for one in sides[1].values() if one.name in sides[0] and one.part_of not in sides[0]
    ]
    names = [one.name for one in repeated if not happens_once(sides[0][one.name], one)]
    if registry.lazy_names and {first, second} <= _lazy_creators(context, scenario, library):
        at_load = [name for name in names if not sides[1][name].through]
        names = [*at_load, *registry.lazy_names, *names]
    return list(dict.fromkeys(names))


def _lazy_creators(context: Context, scenario: Scenario, library: Library) -> set[Binary | None]:
    """The copies whose own code is asked, by anyone's start-up code, for the built-in names."""
    assert library.registry
    creators: set[Binary | None] = set()
    for file, loaded in scenario.process.objects.items():
        takes_part = library in context.routes.leaves(loaded.bindings) or (
            file.elf.contents and library.name in context.knowledge.copies(file)
        )
        if takes_part and (code := context.knowledge.startup(file)):
            creators.update(map(loaded.bindings.provider, code.triggers(library.registry)))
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


RULE = Rule(
    "registered-twice",
    10,
    check,
    supersedes=(mixed_copies.RULE, duplicate_copy.RULE),
    repair=Repair.HIDE_SYMBOLS,
    can_be_confirmed=True,
    reads_code=True,
    rehearse=_rehearse,
)
