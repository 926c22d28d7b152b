"""A file's references leave its own copy of a library, or its bundled one, for another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..elf.names import demangled
from ..elf.symbols import TLS, Symbol
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, matches
from ..libraries.routes import Hop
from ..libraries.sentinels import exposed_users
from ..loader.process import Link
from ..loader.scenario import Scenario
from .clash import Clash, Context
from .crossings import Crossing, Crossings
from .wording import count, hide_advice, running

_MOST_OVERRIDES = 8  # functions that a file may replace on purpose in a library that it links


def check(context: Context) -> Iterator[Clash]:
    for file in context.files:
        for library, users in exposed_users(file):
            yield from _lost_sentinel(context, file, library, users)
    crossings = Crossings(context.model.binder)
    for scenario, link in context.links():
        if link.file.role is not Role.SYSTEM:
            for crossing in crossings.of(scenario.process, link):
                if verdict := _judge(context, scenario, link, crossing):
                    yield _clash(context, scenario, crossing, *verdict)
                elif clash := _fragile_template(context, scenario, crossing):
                    yield clash


def _lost_sentinel(
    context: Context, file: Binary, library: Library, users: set[str]
) -> Iterator[Clash]:
    # The provider may be a system library, which the model tries against nothing by itself.
    spreaders = (root for one in context.scenarios if one.widens_scope for root in one.opened)
    scenarios = context.model.loading(file)
    for root in dict.fromkeys(spreaders):
        scenarios += context.model.together(root, file)
    problem = f"a static {library.title} hands its hidden state to another copy's code"
    for scenario in scenarios:
        for provider, names in scenario.process.links[file].bindings.foreign.items():
            if moved := [file.symbols.definition(name) for name in sorted(names & users)]:
                crossing = Crossing(file, file, provider, library, moved, [])
                yield _clash(context, scenario, crossing, Severity.ERROR, problem)


def _judge(
    context: Context, scenario: Scenario, link: Link, crossing: Crossing
) -> tuple[Severity, str] | None:
    home, provider, library = crossing.home, crossing.provider, crossing.library
    title = library.title if library else "a library"
    if home.role is Role.SYSTEM:
        problem = f"{title}'s state is split between the system's copy and another"
        return (Severity.WARNING, problem) if _is_split(link, crossing) else None
    if not crossing.strong:
        if library and library.copy and library.name in context.knowledge.copies(home):
            return Severity.NOTE, f"only templates and inline functions of {title} cross"
        return None
    data = [symbol for symbol in crossing.strong if symbol.is_data]
    if not context.are_different_builds(home, provider, library, [s.name for s in data]):
        shares_state = library in context.routes.leaves(link.bindings) or any(
            _is_state(home, symbol) for symbol in data
        )
        if library and library.copy and shares_state:
            return Severity.WARNING, f"two copies of one build of {title} share their state"
        return Severity.NOTE, f"two copies of one build of {title} mix"
    is_split = _is_split(link, crossing)
    if library and library.stable_abi and (library.mostly_inline or not is_split):
        return _mild(scenario), f"another build of {title} stands in for the bundled one"
    overrides = not library and not data and len(crossing.strong) <= _MOST_OVERRIDES
    if overrides and home in scenario.process.dependencies(provider):
        return Severity.WARNING, f"{provider.name} replaces functions of a library that it links"
    if is_split and home is not link.file:
        return Severity.ERROR, f"references to {title} are split between two different builds"
    return Severity.ERROR, f"one build of {title} runs with a different build's code or data"


def _is_state(file: Binary, symbol: Symbol) -> bool:
    contents = file.elf.contents
    return symbol.kind == TLS or bool(contents and contents.image.is_mutable(symbol.address))


def _fragile_template(context: Context, scenario: Scenario, crossing: Crossing) -> Clash | None:
    """Inline code is harmless, unless its layout changes with the compiler."""
    library = crossing.library
    for part, pattern in library.fragile.items() if library else ():
        names = [name for name in crossing.inline if matches(pattern, name)]
        if names and context.are_different_builds(crossing.home, crossing.provider, library, []):
            problem = f"two builds of {part} mix, which fails if their compilers differ"
            narrowed = replace(crossing, inline=names)
            clash = _clash(context, scenario, narrowed, _mild(scenario), problem)
            return replace(clash, cause=(part, crossing.provider.distribution))
    return None


def _mild(scenario: Scenario) -> Severity:
    """For a mix that usually works: not worth a warning where it may not even happen."""
    return Severity.NOTE if scenario.doubt else Severity.WARNING


def _is_split(link: Link, crossing: Crossing) -> bool:
    """Whether some of the file's references to the library still reach its own build."""
    library, home = crossing.library, crossing.home
    if not library:
        return False
    stayed: Iterable[str] = link.bindings.foreign.get(home, ())
    if home is link.file:
        moved = link.bindings.foreign[crossing.provider]
        stayed = (name for name in home.symbols.interposable if name not in moved)
    if not library.stable_abi:
        return home is not link.file and any(map(library.owns, stayed))
    # Builds with a stable ABI can serve side by side, unless both work on one state.
    names = (*(symbol.name for symbol in crossing.strong), *crossing.inline)
    parts = set(map(library.part_of, names)) - {""}
    return bool(parts) and not parts.isdisjoint(map(library.part_of, stayed))


def _clash(
    context: Context, scenario: Scenario, crossing: Crossing, severity: Severity, problem: str
) -> Clash:
    file, home, provider, library = (
        crossing.file,
        crossing.home,
        crossing.provider,
        crossing.library,
    )
    names = [symbol.name for symbol in crossing.strong] or crossing.inline
    away = "its own definitions" if home is file else home.name
    files = {
        provider: context.loaded_as(scenario, provider, library),
        file: f"{context.knowledge.describe(file, library)}{count(len(names), 'reference')} "
        f"leave{'s' * (len(names) == 1)} {away} for {provider.name}, such as {demangled(names[0])}",
    }
    fix = hide_advice(file if home is file and not provider.elf.is_program else provider)
    is_global = scenario.python and provider in scenario.process.global_scope
    if home is file and is_global and provider.role is not Role.SYSTEM:
        fix += f", or do not load {provider.name} with RTLD_GLOBAL"
    if severity is Severity.NOTE:
        fix = f"none needed; to end it, {fix}"
    message = f"in {running(scenario)}, {problem}"
    hops = [Hop(file, names[0], provider)]
    return Clash(severity, message, fix, files, (library, provider), names, library, scenario, hops)
