"""A file's references leave its own copy of a library, or its bundled one, for another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from packaging_tool.analysis import advice
from packaging_tool.analysis.allocators import has_a_second_way_in, system_allocators
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.interpositions import Interposition
from packaging_tool.analysis.problem import Advice, Harm, Problem, Repair, Rule
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.file_names import library_stem, without_hashes
from packaging_tool.base.wording import count, short_symbol
from packaging_tool.elf.code.calls import can_read_code
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import GLOBAL, TLS, Symbol
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import library_of, matching
from packaging_tool.known.system import is_from_python
from packaging_tool.model.loader.objects import LoadedObject
from packaging_tool.model.scenarios.scenario import Scenario
from packaging_tool.rules.incomplete_analysis import unanswered

from . import duplicate_copy

RULE = Rule(
    "mixed-copies",
    supersedes=(duplicate_copy.RULE,),
    repair=Repair.HIDE_SYMBOLS,
    can_be_confirmed=True,
)

_FEW_OVERRIDES = 8  # functions that a file may replace on purpose in a library that it links


def check(context: Context) -> Iterator[Problem]:
    for scenario, loaded in context.loads:
        if loaded.file.role is not Role.SYSTEM:
            yield from _lost_sentinel(context, scenario, loaded)
            yield from _two_heaps(context, scenario, loaded)
            yield from _renamed_copy(context, scenario, loaded)
    for scenario, loaded, interposition in context.interpositions:
        if verdict := _judge(context, loaded, scenario, interposition):
            yield _problem(context, scenario, interposition, *verdict)
        elif problem := _fragile_template(context, scenario, interposition):
            yield problem


def _own_references(loaded: LoadedObject, names: set[str]) -> Iterator[tuple[Binary, list[Symbol]]]:
    """Where those of the file's own definitions bind that are taken over."""
    for interposer, moved in loaded.bindings.foreign.items():
        if found := sorted(moved & names):
            yield interposer, list(map(loaded.file.symbols.definition, found))


def _lost_sentinel(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Problem]:
    file = loaded.file
    for library, users in context.knowledge.exposed_users(file):
        for interposer, moved in _own_references(loaded, users):
            interposition = Interposition(file, file, interposer, library, moved)
            what = f"a static {library} hands its hidden state to another copy's code"
            yield _problem(context, scenario, interposition, Harm.MIXES_BUILDS, what)


def _two_heaps(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Problem]:
    """Finds an `operator new` that is taken over while other code keeps to the file's heap."""
    file = loaded.file
    if not loaded.bindings.foreign or not context.scenarios.exposed:
        return
    own = common(system_allocators(), file.symbols.interposable)
    for interposer, moved in _own_references(loaded, own):
        if interposer.distribution == file.distribution:
            continue
        if not can_read_code(file.elf):
            yield unanswered(file, "whether an `operator new` that is taken over has its own heap")
        elif has_a_second_way_in(file):
            what = (
                "memory from one allocator is freed by another: only some of a file's uses of its "
                "own `operator new` and `delete` are taken over"
            )
            interposition = Interposition(file, file, interposer, None, moved)
            yield _problem(context, scenario, interposition, Harm.MIXES_BUILDS, what)


def _renamed_copy(context: Context, scenario: Scenario, loaded: LoadedObject) -> Iterator[Problem]:
    """A bundled copy takes the calls that were meant for a library that the machine has."""
    file, needs = loaded.file, loaded.needs
    unseen = [
        name
        for name, need in needs.found.items()
        if not need.elf.contents and not need.symbols.interposable
    ]
    wanted = {library_stem(name): name for name in (*needs.missing, *unseen)}
    for interposer, moved in loaded.bindings.foreign.items():
        name = wanted.get(library_stem(interposer.elf.soname))
        if (
            not name
            or interposer.role is Role.SYSTEM
            or interposer.distribution == file.distribution
        ):
            continue
        soname = interposer.elf.soname
        if name in needs.missing and without_hashes(soname) == soname:
            continue  # it is another release and no renamed copy, so the load fails
        names = sorted(common(moved, file.symbols.imports) - system_allocators())
        if not names:
            continue
        library = library_of(names[0], context.knowledge.libraries_in(interposer))
        yield Problem(
            rule=RULE,
            harm=Harm.HARMLESS if library and library.stable_abi else Harm.RISKY,
            what=f"in {scenario.told(interposer, file)}, a renamed copy of {name} takes calls "
            "that were meant for the machine's, whose other users keep using that",
            fix=f"load {scenario.how_loaded(interposer).root or interposer} without RTLD_GLOBAL",
            files={
                interposer: context.loaded_as(scenario, interposer),
                file: _diverted(names, name, interposer),
            },
            cause=("renamed", interposer.distribution),
            names=names,
            library=library,
            scenario=scenario,
            hops=[Hop(file, names[0], interposer)],
        )


def _judge(
    context: Context, loaded: LoadedObject, scenario: Scenario, interposition: Interposition
) -> tuple[Harm, str] | None:
    expected, interposer = interposition.expected, interposition.interposer
    library, strong = interposition.library, interposition.strong
    code = library or f"the code in {expected}"
    if expected.role is Role.SYSTEM:
        what = f"the state of {code} is split between the system's copy and another"
        return (Harm.FRAGILE, what) if _is_split(loaded, interposition) else None
    if not strong:
        what = f"only templates and inline functions of {code} bind to another copy"
        return (Harm.HARMLESS, what) if context.copy_in(expected, library) else None

    data = [symbol for symbol in strong if symbol.is_data]
    if not data and all(is_from_python(symbol.name) for symbol in strong):
        return None  # stand-ins for functions that older Pythons lack
    if not library and not data and _overrides(context, interposition):
        return Harm.RISKY, f"{interposer} links {expected}, and replaces some of its functions"
    if not context.are_different_builds(expected, interposer, library, [s.name for s in data]):
        shares_a_registry = library and library.registry in context.routes.leaves(loaded.bindings)
        shares_state = shares_a_registry or any(_is_state(expected, symbol) for symbol in data)
        if library and library.copy and shares_state:
            return Harm.RISKY, f"two copies of one build of {code} share their state"
        return Harm.HARMLESS, f"two copies of one build of {code} mix"

    if _is_a_renamed_copy_of(expected, interposer):
        return Harm.HARMLESS, f"the system's {interposer.elf.soname} stands in for the bundled one"
    is_split = _is_split(loaded, interposition)
    if library and library.stable_abi and (library.mostly_inline or not is_split):
        return Harm.HARMLESS, f"another build of {code} stands in for the bundled one"
    if is_split and expected is not loaded.file:
        return Harm.MIXES_BUILDS, f"references to {code} are split between two different builds"
    return Harm.MIXES_BUILDS, f"one build of {code} runs with a different build's code or data"


def _is_a_renamed_copy_of(bundled: Binary, original: Binary) -> bool:
    """Whether auditwheel bundled the system's library. One SONAME promises one ABI."""
    name, soname = without_hashes(bundled.elf.soname), original.elf.soname
    is_renamed = name != bundled.elf.soname and f"{name}.".startswith(f"{soname}.")
    return is_renamed and original.role is Role.MACHINE


def _overrides(context: Context, interposition: Interposition) -> bool:
    """Whether the interposer replaces a few functions of another project's linked library."""
    expected, interposer = interposition.expected, interposition.interposer
    if expected.distribution == interposer.distribution:
        return False
    if len(interposition.strong) > _FEW_OVERRIDES or not context.links(interposer, expected):
        return False
    definitions = (interposer.symbols.definition(symbol.name) for symbol in interposition.strong)
    return any(definition.binding == GLOBAL for definition in definitions)


def _is_state(file: Binary, symbol: Symbol) -> bool:
    contents = file.elf.contents
    return symbol.kind == TLS or bool(contents and contents.image.is_mutable(symbol.address))


def _fragile_template(context: Context, scenario: Scenario, mix: Interposition) -> Problem | None:
    """The problem, if any, with inline code whose layout changes with the compiler."""
    if not mix.library:
        return None
    for part, pattern in mix.library.fragile.items():
        names = frozenset(matching(pattern, mix.inline))
        if names and context.are_different_builds(mix.expected, mix.interposer, mix.library, []):
            narrowed = replace(mix, inline=names)
            what = f"two builds of {part} mix, which fails if their compilers differ"
            problem = _problem(context, scenario, narrowed, Harm.FRAGILE, what)
            return replace(problem, cause=(part, mix.interposer.distribution))
    return None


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


def _problem(
    context: Context, scenario: Scenario, mix: Interposition, harm: Harm, what: str
) -> Problem:
    file, interposer, library = mix.file, mix.interposer, mix.library
    names = [symbol.name for symbol in mix.strong] or sorted(mix.inline)
    away = "its own definitions" if mix.expected is file else mix.expected.name
    evidence = _diverted(names, away, interposer)
    if copy := context.copy_in(file, library):
        evidence = f"{copy}, {evidence}"
    fix: Advice
    if harm is Harm.HARMLESS:
        fix = "none needed"
    elif mix.expected is file:
        fix = partial(advice.separate, context, scenario, file, interposer, library)
    elif advice.can_change(interposer):
        fix = partial(advice.hide, context, interposer, library)
    else:
        fix = f"link {file} against a static, hidden copy of {away}, or give its symbols a version"
    return Problem(
        rule=RULE,
        harm=harm,
        what=f"in {scenario.told(interposer, file)}, {what}",
        fix=fix,
        files={interposer: context.loaded_as(scenario, interposer, library), file: evidence},
        cause=(library, interposer),
        names=names,
        library=library,
        scenario=scenario,
        hops=[Hop(file, names[0], interposer)],
    )


def _diverted(names: list[str], away: str, interposer: Binary) -> str:
    references = count(len(names), "reference")
    return f"{references} to {away} bound to {interposer}, such as {short_symbol(names[0])}"
