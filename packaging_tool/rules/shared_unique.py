"""`STB_GNU_UNIQUE` objects join different builds, whatever their scope."""

import itertools
from collections.abc import Iterator

from ..elf.names import demangled
from ..elf.pointers import Pointers
from ..elf.symbols import GLOBAL, TLS
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.catalogue import Library, compiled, libraries, library_of
from ..libraries.routes import Hop
from ..loader.system import system_library
from .clash import Clash, Context
from .wording import count, hide_advice, running, some

_LONGEST_TABLE = 4096
_MOST_FILES_A_BUILD = 4


def check(context: Context) -> Iterator[Clash]:
    if context.model.environment.uses_musl:
        return
    files = [file for file in context.files if file.symbols.unique]
    holders: dict[str, list[Binary]] = {}
    for file in files:
        for name in file.symbols.unique:
            holders.setdefault(name, []).append(file)
    groups: dict[tuple[tuple[Binary, ...], Library | None], list[str]] = {}
    for name, sharers in sorted(holders.items()):
        if len(sharers) > 1 and not name.startswith("_ZGV"):  # a guard goes with its object
            library = library_of(name)
            if not (library and library.mostly_inline):
                groups.setdefault((tuple(sharers), library), []).append(name)
    pointers = {file: Pointers(file.elf) for file in files}
    pairs: dict[tuple[Binary, Binary, Library | None], list[str]] = {}
    for (group, library), names in groups.items():
        for one, other in _pairs(group):
            if context.are_different_builds(one, other, library, names):
                pairs.setdefault((one, other, library), []).extend(names)
    for (one, other, library), names in pairs.items():
        hazards = {name: _hazard(pointers[one], one, name, library) for name in names}
        for severity in (Severity.ERROR, Severity.WARNING):
            shared = [name for name in names if hazards[name] is severity]
            if shared and (clash := _witness(context, one, other, library, shared, severity)):
                yield clash
                break
    yield from _shared_with_the_system(files)


def _pairs(files: tuple[Binary, ...]) -> Iterator[tuple[Binary, Binary]]:
    """A few files stand for each distribution, so that the work grows with the files."""
    builds: dict[str, list[Binary]] = {}
    for file in files:
        builds.setdefault(file.distribution, []).append(file)
    for members in builds.values():
        yield from ((members[0], other) for other in members[1:])
    for one, other in itertools.combinations(builds.values(), 2):
        yield from itertools.product(one[:_MOST_FILES_A_BUILD], other[:_MOST_FILES_A_BUILD])


def _hazard(
    pointers: Pointers, file: Binary, name: str, library: Library | None
) -> Severity | None:
    symbol, image = file.symbols.definition(name), pointers.image
    if library and library.unique_registries and compiled(library.unique_registries).search(name):
        return Severity.ERROR
    if symbol.kind == TLS:
        return Severity.WARNING
    if any(segment.writable and segment.holds(symbol.address) for segment in image.loaded):
        end = symbol.address + min(symbol.size, _LONGEST_TABLE)
        for target, through in map(pointers.at, range(symbol.address, end, image.header.bits // 8)):
            # A weak function is inline: the same source in either build.
            if pointers.is_function(target) and (not through or through.binding == GLOBAL):
                return Severity.ERROR
    return Severity.WARNING if image.is_mutable(symbol.address) else None


def _witness(
    context: Context,
    one: Binary,
    other: Binary,
    library: Library | None,
    names: list[str],
    severity: Severity,
) -> Clash | None:
    found = None
    model = context.model
    for scenario in itertools.chain(model.together(one, other), model.together(other, one)):
        for owner, user in ((one, other), (other, one)):
            taken = [name for name in names if scenario.process.provider(user, name) is owner]
            if not taken or (found and scenario.doubt):
                continue
            title = library.title if library else "a library"
            what = "registries or tables of code" if severity is Severity.ERROR else "mutable state"
            found = Clash(
                severity,
                f"in {running(scenario)}, different builds of {title} share {what} through "
                f"{count(len(taken), 'UNIQUE object')}",
                f"{hide_advice(user)}, or compile either file with -fno-gnu-unique",
                {
                    owner: context.loaded_as(scenario, owner, library),
                    user: f"uses the first file's {some([demangled(taken[0]), *taken[1:]])}",
                },
                (
                    library if severity is Severity.ERROR else "state",
                    frozenset((one.distribution, other.distribution)),
                ),
                taken,
                library,
                scenario,
                [Hop(user, taken[0], owner)],
            )
            if not scenario.doubt:
                return found
    return found


def _shared_with_the_system(files: list[Binary]) -> Iterator[Clash]:
    for library in libraries().values():
        if not library.system or not library.system.shared_unique:
            continue
        soname, pattern = library.system.soname, compiled(library.system.shared_unique)
        for file in files:
            # Every C++ file that instantiates a facet has its id; only a static copy has them all.
            is_static = soname not in (*file.elf.needed, file.elf.soname)
            is_bundled = file.elf.soname.startswith(soname.partition(".")[0])
            names = sorted(filter(pattern.search, file.symbols.unique))
            if not names or not is_static or is_bundled or file.elf.is_program:
                continue
            names = [name for name in names if name in system_library(soname).symbols.unique]
            if names and file.role is Role.MAIN:
                yield Clash(
                    Severity.WARNING,
                    f"a static {library.title} exports its locale ids, which the system's copy "
                    "will share if anything loads it",
                    f"link {file.name} with -Wl,--exclude-libs,ALL",
                    {file: f"exports {some([demangled(names[0]), *names[1:]])} as UNIQUE"},
                    (library, file.distribution),
                    names,
                    library,
                )
