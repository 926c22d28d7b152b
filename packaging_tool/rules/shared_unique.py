"""`STB_GNU_UNIQUE` objects join different builds, whatever their scope."""

import functools
import itertools
from collections.abc import Iterator

from ..elf.pointers import Pointers
from ..elf.symbols import GLOBAL, TLS
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library, compiled, libraries, library_of
from ..libraries.routes import Hop
from ..libraries.system import system_library
from ..scenarios.scenario import Scenario
from .advice import can_change
from .clash import Clash, Repair, Rule
from .context import Context

_LONGEST_TABLE = 4096
_MOST_FILES_A_BUILD = 4
_MOST_BUILDS = 8  # that each other build is paired with


def check(context: Context) -> Iterator[Clash]:
    if context.uses_musl:
        return
    files = [file for file in context.files if file.symbols.unique]
    pointers = functools.cache(lambda file: Pointers(file.elf))
    for (one, other, library), names in _shared_names(context, files).items():
        hazards = {name: _hazard(pointers(one), one, name, library) for name in names}
        for severity in (Severity.ERROR, Severity.NOTE):
            shared = [name for name in names if hazards[name] is severity]
            if shared and (clash := _witness(context, one, other, library, shared, severity)):
                yield clash
                break
    yield from _shared_with_the_system(context, files)


def _shared_names(
    context: Context, files: list[Binary]
) -> dict[tuple[Binary, Binary, Library | None], list[str]]:
    holders: dict[str, list[Binary]] = {}
    for file in files:
        for name in file.symbols.unique:
            holders.setdefault(name, []).append(file)
    groups: dict[tuple[tuple[Binary, ...], Library | None, bool], list[str]] = {}
    for name, sharers in sorted(holders.items()):
        if len(sharers) > 1 and not name.startswith("_ZGV"):  # a guard goes with its object
            library = library_of(name)
            is_owned = bool(library and library.unique_owner and _is_registry(library, name))
            if library and is_owned:
                sharers = [file for file in sharers if library.unique_owner in file.symbols.exports]
            if not (library and library.mostly_inline):
                groups.setdefault((tuple(sharers), library, is_owned), []).append(name)
    pairs: dict[tuple[Binary, Binary, Library | None], list[str]] = {}
    for (group, library, is_owned), names in groups.items():
        for one, other in _pairs(group):
            # Two owners of a registry both fill it, even if they are one build.
            if is_owned or context.are_different_builds(one, other, library, names):
                pairs.setdefault((one, other, library), []).extend(names)
    return pairs


def _pairs(files: tuple[Binary, ...]) -> Iterator[tuple[Binary, Binary]]:
    """A few files stand for each distribution, so that the work grows with the files."""
    by_distribution: dict[str, list[Binary]] = {}
    for file in files:
        by_distribution.setdefault(file.distribution, []).append(file)
    builds = list(by_distribution.values())
    for members in builds:
        yield from ((members[0], other) for other in members[1:])
    for position, one in enumerate(builds[:_MOST_BUILDS]):
        for other in builds[position + 1 :]:
            yield from itertools.product(one[:_MOST_FILES_A_BUILD], other[:_MOST_FILES_A_BUILD])


def _is_registry(library: Library, name: str) -> bool:
    return bool(library.unique_registries and compiled(library.unique_registries).search(name))


def _hazard(
    pointers: Pointers, file: Binary, name: str, library: Library | None
) -> Severity | None:
    symbol, image = file.symbols.definition(name), pointers.image
    if library and _is_registry(library, name):
        return Severity.ERROR
    if symbol.kind == TLS:
        return Severity.NOTE
    if any(segment.writable and segment.holds(symbol.address) for segment in image.loaded):
        end = symbol.address + min(symbol.size, _LONGEST_TABLE)
        places = range(symbol.address, end, image.header.bits // 8)
        for target, through in map(pointers.at, filter(image.offset, places)):
            # A weak function is inline: the same source in either build.
            if pointers.is_function(target) and (not through or through.binding == GLOBAL):
                return Severity.ERROR
    return Severity.NOTE if image.is_mutable(symbol.address) else None


def _witness(
    context: Context,
    one: Binary,
    other: Binary,
    library: Library | None,
    names: list[str],
    severity: Severity,
) -> Clash | None:
    builds = frozenset((one.distribution, other.distribution))
    what = library or Fact("a-library")
    if severity is Severity.NOTE:  # which is not worth the search for an order
        headline = Fact("may-share-state", library=what, names=names)
        files = {file: Fact("defines", names=names) for file in (one, other)}
        return Clash(
            severity, headline, Fact("none-needed"), files, ("state", builds), names, library
        )
    found = None
    for scenario in context.scenarios.either_order(one, other):
        for owner, user in ((one, other), (other, one)):
            taken = [name for name in names if scenario.process.provider(user, name) is owner]
            if not taken or (found and scenario.uncertainty):
                continue
            found = Clash(
                severity,
                Fact("share-tables", scenario=scenario, library=what, names=taken),
                Fact("no-unique", file=user if can_change(user) else owner),
                {
                    owner: context.loaded_as(scenario, owner, library),
                    user: Fact("uses-the-first", names=taken),
                },
                (library, builds),
                taken,
                library,
                scenario,
                [Hop(user, taken[0], owner)],
            )
            if not scenario.uncertainty:
                return found
    return found


def _shared_with_the_system(context: Context, files: list[Binary]) -> Iterator[Clash]:
    for library in libraries().values():
        if not library.system or not library.system.shared_unique:
            continue
        soname, pattern = library.system.soname, compiled(library.system.shared_unique)
        for file in files:
            # Every C++ file that instantiates a facet has its id; only a static copy has them all.
            is_static = soname not in (*file.elf.needed, file.elf.soname)
            is_bundled = file.elf.soname.startswith(soname.partition(".")[0])
            if not is_static or is_bundled or file.elf.is_program:
                continue
            found = sorted(filter(pattern.search, file.symbols.unique))
            names = [name for name in found if name in system_library(soname).symbols.unique]
            if names and _holds_the_facets(file, soname):
                yield _static_copy(context, file, library, names)


def _holds_the_facets(file: Binary, soname: str) -> bool:
    """Not if it takes the rest of the library from a renamed copy."""
    return not any(name.startswith(soname.partition(".")[0]) for name in file.elf.needed)


def _static_copy(context: Context, file: Binary, library: Library, names: list[str]) -> Clash:
    assert library.system
    files = {file: Fact("exports-as-unique", names=names)}
    fix, cause = Fact("hide-archives", file=file), (library, file.distribution)
    users = (one for one in context.files if library.system.soname in one.elf.needed)
    for user in itertools.islice(users, _MOST_BUILDS):
        for scenario in context.scenarios.together(user, file):
            if not scenario.uncertainty and (hop := _taken_by_the_system(scenario, file, names)):
                headline = Fact("shares-its-ids", scenario=scenario, library=library)
                files[user] = Fact("loads-the-shared-one", library=library)
                return Clash(
                    Severity.ERROR, headline, fix, files, cause, names, library, scenario, [hop]
                )
    headline = Fact("exports-its-ids", library=library)
    return Clash(Severity.WARNING, headline, fix, files, cause, names, library)


def _taken_by_the_system(scenario: Scenario, file: Binary, names: list[str]) -> Hop | None:
    """Where the system's code is global, it serves the file whole, with the right ids."""
    process = scenario.process
    for name in names:
        owner = process.provider(file, name) or file
        if owner.distribution != file.distribution and owner not in process.global_scope:
            return Hop(file, name, owner)
    return None


RULE = Rule("shared-unique", 70, check, repair=Repair.HIDE_SYMBOLS, can_be_confirmed=True)
