"""`STB_GNU_UNIQUE` objects join different builds, whatever their scope."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from packaging_tool.analysis.advice import can_change, hide_archives
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Repair, Rule
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.file_names import library_stem
from packaging_tool.base.wording import count, some_symbols
from packaging_tool.elf.pointers import Pointers
from packaging_tool.elf.symbols import GLOBAL, TLS
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Library, compiled, libraries, library_of
from packaging_tool.known.system import system_library
from packaging_tool.model.scenarios.scenario import Scenario

RULE = Rule("shared-unique", repair=Repair.HIDE_SYMBOLS, can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    if context.uses_musl:
        return
    files = [file for file in context.files if file.symbols.unique]
    pointers = functools.cache(lambda file: Pointers(file.elf))
    hazard = functools.cache(lambda file, name: _hazard(pointers(file), file, name))
    for (first, second, library), names in _shared_names(context, files, hazard).items():
        hazards = {name: {hazard(first, name), hazard(second, name)} for name in names}
        tables = [name for name in names if Harm.MIXES_BUILDS in hazards[name]]
        if tables and (problem := _sharing_tables(context, (first, second), library, tables)):
            yield problem
        elif state := [name for name in names if Harm.HARMLESS in hazards[name]]:
            yield Problem(
                rule=RULE,
                harm=Harm.HARMLESS,
                what=f"in one process, different builds of {library or 'a library'} share "
                f"mutable state through {count(len(state), 'UNIQUE object')}",
                files=dict.fromkeys((first, second), f"defines {some_symbols(state)}"),
                cause=("state", frozenset((first.distribution, second.distribution))),
                names=state,
                library=library,
            )
    yield from _shared_with_the_system(context, files)


def _shared_names(
    context: Context, files: list[Binary], hazard: Callable[[Binary, str], Harm | None]
) -> dict[tuple[Binary, Binary, Library | None], list[str]]:
    """The UNIQUE objects that pairs of different builds have in common."""
    pairs: dict[tuple[Binary, Binary, Library | None], list[str]] = {}
    for (group, library, is_owned), names in _names_by_sharers(files).items():
        # Files are one build if they have one distribution, one version and the same sizes.
        builds: dict[object, list[Binary]] = {}
        for file in group:
            copy = context.copy_in(file, library)
            sizes = tuple(file.symbols.definition(name).size for name in names)
            build = file if is_owned else (file.distribution, copy and copy.version, sizes)
            builds.setdefault(build, []).append(file)
        for firsts, seconds in itertools.combinations(builds.values(), 2):
            hazards = {hazard(file, name) for file in (*firsts, *seconds) for name in names}
            if hazards == {None}:
                continue
            for first, second in _pairs(firsts, seconds, all_of_them=Harm.MIXES_BUILDS in hazards):
                # Two owners of a registry both fill it, even if they are one build.
                if is_owned or context.are_different_builds(first, second, library, names):
                    pairs.setdefault((first, second, library), []).extend(names)
    return pairs


def _names_by_sharers(
    files: list[Binary],
) -> dict[tuple[tuple[Binary, ...], Library | None, bool], list[str]]:
    """The UNIQUE names, grouped by their files, their library, and whether each file owns one."""
    holders: dict[str, list[Binary]] = {}
    for file in files:
        for name in file.symbols.unique:
            holders.setdefault(name, []).append(file)
    groups: dict[tuple[tuple[Binary, ...], Library | None, bool], list[str]] = {}
    for name, sharers in sorted(holders.items()):
        if len(sharers) > 1 and not name.startswith("_ZGV"):  # a guard goes with its object
            library = library_of(name)
            is_owned = bool(library and library.unique_owner and _is_registry(name))
            if library and is_owned:
                sharers = [file for file in sharers if library.unique_owner in file.symbols.exports]
            if not (library and library.mostly_inline):
                groups.setdefault((tuple(sharers), library, is_owned), []).append(name)
    return groups


def _pairs(
    firsts: list[Binary], seconds: list[Binary], all_of_them: bool
) -> Iterable[tuple[Binary, Binary]]:
    """Every pair, or only so many that each file is in one."""
    if all_of_them:
        return itertools.product(firsts, seconds)
    return [(firsts[0], file) for file in seconds] + [(file, seconds[0]) for file in firsts[1:]]


def _is_registry(name: str) -> bool:
    library = library_of(name)
    return bool(
        library and library.unique_registries and compiled(library.unique_registries).search(name)
    )


def _hazard(pointers: Pointers, file: Binary, name: str) -> Harm | None:
    """The harm of sharing an object: most for a registry or a table of code, none for constants."""
    symbol, image = file.symbols.definition(name), pointers.image
    if _is_registry(name):
        return Harm.MIXES_BUILDS
    if symbol.kind == TLS:
        return Harm.HARMLESS
    if any(segment.writable and segment.holds(symbol.address) for segment in image.loaded):
        places = range(symbol.address, symbol.address + symbol.size, image.header.bits // 8)
        for target, through in map(pointers.at, itertools.takewhile(image.offset, places)):
            # A weak function is inline: the same source in either build.
            if pointers.is_function(target) and (not through or through.binding == GLOBAL):
                return Harm.MIXES_BUILDS
    return Harm.HARMLESS if image.is_mutable(symbol.address) else None


def _sharing_tables(
    context: Context, pair: tuple[Binary, Binary], library: Library | None, names: list[str]
) -> Problem | None:
    """The surest order in which one of the files gets the other's objects."""
    found = None
    for scenario in context.scenarios.either_order(*pair):
        for owner, user in (pair, pair[::-1]):
            taken = [name for name in names if scenario.process.provider(user, name) is owner]
            if not taken or (found and scenario.uncertainty):
                continue
            found = Problem(
                rule=RULE,
                harm=Harm.MIXES_BUILDS,
                what=f"in {scenario.told(*pair)}, two copies of {library or 'a library'} share "
                f"registries or tables of code through {count(len(taken), 'UNIQUE object')}",
                fix=f"compile {user if can_change(user) else owner}, and the static libraries in "
                "it, with `-fno-gnu-unique`",
                files={
                    owner: context.loaded_as(scenario, owner, library),
                    user: f"uses the first file's {some_symbols(taken)}",
                },
                cause=(library, frozenset(file.distribution for file in pair)),
                names=taken,
                library=library,
                scenario=scenario,
                hops=[Hop(user, taken[0], owner)],
            )
            if not scenario.uncertainty:
                return found
    return found


def _shared_with_the_system(context: Context, files: list[Binary]) -> Iterator[Problem]:
    for library in libraries().values():
        if not library.system or not library.system.shared_unique:
            continue
        soname, pattern = library.system.soname, compiled(library.system.shared_unique)
        for file in files:
            # Every C++ file that instantiates a facet has its id; only a static copy has them all.
            stems = map(library_stem, (file.elf.soname, *file.elf.needed))
            if library_stem(soname) in stems or file.elf.is_program:
                continue
            shared = file.symbols.unique & system_library(soname).symbols.unique
            if names := sorted(filter(pattern.search, shared)):
                yield _static_copy(context, file, library, soname, names)


def _static_copy(
    context: Context, file: Binary, library: Library, soname: str, names: list[str]
) -> Problem:
    warning = Problem(
        rule=RULE,
        harm=Harm.RISKY,
        what=f"a static {library} exports its locale ids, which the system's copy will share "
        "if anything loads it",
        fix=hide_archives(file),
        files={file: f"exports {some_symbols(names)} as UNIQUE"},
        cause=(library, file.distribution),
        names=names,
        library=library,
    )
    for user in (user for user in context.files if soname in user.elf.needed):
        for scenario in context.scenarios.either_order(user, file):
            if not scenario.uncertainty and (hop := _shared_id(scenario, file, soname, names)):
                return replace(
                    warning,
                    harm=Harm.MIXES_BUILDS,
                    what=f"in {scenario.told(file, user)}, a static {library} "
                    "shares its locale "
                    "ids with the system's, so its streams can crash or throw `std::bad_cast`",
                    files=warning.files | {user: f"loads the system's {library}"},
                    affected=[user],
                    scenario=scenario,
                    hops=[hop],
                )
    return warning


def _shared_id(scenario: Scenario, file: Binary, soname: str, names: list[str]) -> Hop | None:
    """A locale id that one copy takes from the other, whose slots it then uses wrongly."""
    process = scenario.process
    system = process.named(soname)
    if not system or system not in process.objects:
        return None
    for name in names:
        owner = process.provider(file, name) or file
        # Where the system's code is global, it serves the file whole, with the right ids.
        if owner.distribution != file.distribution and owner not in process.global_scope:
            return Hop(file, name, owner)
        if system.symbols.refers_to(name) and process.provider(system, name) is file:
            return Hop(system, name, file)
    return None
