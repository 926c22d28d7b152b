"""A file's references leave its own copy of a library, or its bundled one, for another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..elf.symbols import GLOBAL, TLS, Symbol
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Role, without_hashes
from ..libraries.catalogue import is_allocator, library_of, matching
from ..libraries.routes import Hop
from ..loader.process import LoadedObject
from ..scenarios.scenario import Scenario
from . import advice, duplicate_copy
from .clash import Clash, Repair, Rule
from .context import Context
from .interpositions import Interposition

_MOST_OVERRIDES = 8  # functions that a file may replace on purpose in a library that it links


def check(context: Context) -> Iterator[Clash]:
    for scenario, loaded in context.loads:
        if loaded.file.role is not Role.SYSTEM:
            yield from _lost_sentinel(context, scenario, loaded)
            yield from _two_heaps(context, scenario, loaded)
            yield from _renamed_copy(context, scenario, loaded)
    for scenario, loaded, interposition in context.interpositions:
        if verdict := _judge(context, loaded, scenario, interposition):
            yield _clash(context, scenario, interposition, *verdict)
        elif clash := _fragile_template(context, scenario, interposition):
            yield clash


def _own_references(loaded: LoadedObject, names: set[str]) -> Iterator[tuple[Binary, list[Symbol]]]:
    """Where those of the file's own definitions bind that are taken over."""
    for interposer, moved in loaded.bindings.foreign.items():
        if found := sorted(moved & names):
            yield interposer, list(map(loaded.file.symbols.definition, found))


def _lost_sentinel(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Clash]:
    file = loaded.file
    for library, users in context.knowledge.exposed_users(file):
        for interposer, moved in _own_references(loaded, users):
            interposition = Interposition(file, file, interposer, library, moved)
            yield _clash(context, scenario, interposition, Severity.ERROR, "lost-sentinel")


def _two_heaps(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Clash]:
    """Replacing `operator new` fails only if the file's other code keeps to its own heap."""
    file = loaded.file
    if not loaded.bindings.foreign or not context.scenarios.exposed:
        return
    for interposer, moved in _own_references(loaded, context.knowledge.allocators(file)):
        if interposer.distribution != file.distribution and context.knowledge.bypasses_allocators(
            file
        ):
            interposition = Interposition(file, file, interposer, None, moved)
            yield _clash(context, scenario, interposition, Severity.ERROR, "two-heaps")


def _renamed_copy(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Clash]:
    """A bundled copy takes the calls that were meant for a library that the machine has."""
    file, needs = loaded.file, loaded.needs
    unseen = [
        name
        for name, need in needs.found.items()
        if not need.elf.contents and not need.symbols.exports
    ]
    wanted = {name.partition(".so")[0]: name for name in (*needs.missing, *unseen)}
    for interposer, moved in loaded.bindings.foreign.items() if wanted else ():
        name = wanted.get(without_hashes(interposer.elf.soname).partition(".so")[0])
        names = sorted(n for n in moved.intersection(file.symbols.imports) if not is_allocator(n))
        if not name or not names or interposer.distribution == file.distribution:
            continue
        library = library_of(names[0], context.knowledge.libraries_in(interposer))
        yield Clash(
            Severity.NOTE if library and library.stable_abi else Severity.WARNING,
            Fact("renamed-copy", scenario=scenario, name=name),
            Fact("not-globally", root=scenario.how_loaded(interposer).root or interposer),
            {
                interposer: context.loaded_as(scenario, interposer),
                file: Fact("leave", copy=None, names=names, away=name, interposer=interposer),
            },
            ("renamed", interposer.distribution),
            names,
            library,
            scenario,
            [Hop(file, names[0], interposer)],
        )


def _judge(
    context: Context, loaded: LoadedObject, scenario: Scenario, interposition: Interposition
) -> tuple[Severity, str] | None:
    expected, interposer = interposition.expected, interposition.interposer
    library, strong = interposition.library, interposition.strong
    if expected.role is Role.SYSTEM:
        is_split = _is_split(loaded, interposition)
        return (_unless_uncertain(scenario), "split-with-the-system") if is_split else None
    if not strong:
        return (Severity.NOTE, "only-inline") if context.copy_in(expected, library) else None
    data = [symbol for symbol in strong if symbol.is_data]
    if not library and not data and _overrides(context, interposition):
        return Severity.WARNING, "overrides"
    if not context.are_different_builds(expected, interposer, library, [s.name for s in data]):
        shares_state = library in context.routes.leaves(loaded.bindings) or any(
            _is_state(expected, symbol) for symbol in data
        )
        if library and library.copy and shares_state:
            return Severity.WARNING, "one-build-shares-state"
        return Severity.NOTE, "one-build"
    is_split = _is_split(loaded, interposition)
    if library and library.stable_abi and (library.mostly_inline or not is_split):
        return Severity.NOTE, "stands-in"
    if is_split and expected is not loaded.file:
        return Severity.ERROR, "split"
    return Severity.ERROR, "different-builds"


def _overrides(context: Context, interposition: Interposition) -> bool:
    """A few functions of another project's library, which the interposer links."""
    expected, interposer = interposition.expected, interposition.interposer
    if expected.distribution == interposer.distribution:
        return False
    if len(interposition.strong) > _MOST_OVERRIDES or not context.links(interposer, expected):
        return False
    definitions = (interposer.symbols.definition(one.name) for one in interposition.strong)
    return any(definition.binding == GLOBAL for definition in definitions)


def _is_state(file: Binary, symbol: Symbol) -> bool:
    contents = file.elf.contents
    return symbol.kind == TLS or bool(contents and contents.image.is_mutable(symbol.address))


def _fragile_template(context: Context, scenario: Scenario, mix: Interposition) -> Clash | None:
    """Inline code is harmless, unless its layout changes with the compiler."""
    for part, pattern in mix.library.fragile.items() if mix.library else ():
        names = frozenset(matching(pattern, mix.inline))
        if names and context.are_different_builds(mix.expected, mix.interposer, mix.library, []):
            narrowed, severity = replace(mix, inline=names), _unless_uncertain(scenario)
            clash = _clash(context, scenario, narrowed, severity, "fragile", part)
            return replace(clash, cause=(part, mix.interposer.distribution))
    return None


def _unless_uncertain(scenario: Scenario) -> Severity:
    """For a mix that usually works: not worth a warning where it may not even happen."""
    return Severity.NOTE if scenario.uncertainty else Severity.WARNING


def _is_split(loaded: LoadedObject, interposition: Interposition) -> bool:
    """Whether some of the file's references to the library still reach its own build."""
    library, expected = interposition.library, interposition.expected
    if not library:
        return False
    stayed: Iterable[str] = loaded.bindings.foreign.get(expected, ())
    if expected is loaded.file:
        moved = loaded.bindings.foreign[interposition.interposer]
        stayed = (name for name in expected.symbols.interposable if name not in moved)
    if not library.stable_abi:
        return expected is not loaded.file and any(map(library.owns, stayed))
    # Builds with a stable ABI can serve side by side, unless both work on one state.
    names = (*(symbol.name for symbol in interposition.strong), *interposition.inline)
    parts = set(map(library.part_of, names)) - {""}
    return bool(parts) and not parts.isdisjoint(map(library.part_of, stayed))


def _clash(
    context: Context,
    scenario: Scenario,
    mix: Interposition,
    severity: Severity,
    problem: str,
    part: str = "",
) -> Clash:
    file, interposer, library = mix.file, mix.interposer, mix.library
    names = [symbol.name for symbol in mix.strong] or sorted(mix.inline)
    away = Fact("its-own-definitions") if mix.expected is file else mix.expected
    copy = context.copy_in(file, library)
    files = {
        interposer: context.loaded_as(scenario, interposer, library),
        file: Fact("leave", copy=copy, names=names, away=away, interposer=interposer),
    }
    if severity is Severity.NOTE:
        fix = Fact("none-needed")
    elif mix.expected is file:
        fix = advice.separate(context, scenario, file, interposer, library)
    elif advice.can_change(interposer):
        fix = advice.hide(context, interposer, library)
    else:
        fix = Fact("link-statically", file=file, expected=mix.expected)
    what = library or Fact("some-library", file=mix.expected)
    headline = Fact(problem, scenario=scenario, library=what, interposer=interposer, part=part)
    hops = [Hop(file, names[0], interposer)]
    cause = library, interposer
    return Clash(severity, headline, fix, files, cause, names, library, scenario, hops)


RULE = Rule(
    "mixed-copies",
    20,
    check,
    supersedes=(duplicate_copy.RULE,),
    repair=Repair.HIDE_SYMBOLS,
    can_be_confirmed=True,
)
