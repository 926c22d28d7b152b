"""A static copy is exported, so that a neighbour loaded globally will mix with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..elf.names import demangled
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..libraries.sentinels import exposed_users
from .clash import Clash, Context
from .wording import count, hide_advice, some

_MOST_APART = 3  # more such files in one distribution have one cause: how its build links


def check(context: Context) -> Iterator[Clash]:
    groups: dict[tuple[str, Severity], list[Clash]] = {}
    for clash in _each_file(context):
        groups.setdefault((next(iter(clash.files)).distribution, clash.severity), []).append(clash)
    for cause, clashes in groups.items():
        yield from (replace(c, cause=cause) if len(clashes) > _MOST_APART else c for c in clashes)
    yield from _static_system_libraries(context)


def _static_system_libraries(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        for library, users in exposed_users(file):
            if names := sorted(_open_to_takeover(context, file, users)):
                yield Clash(
                    Severity.WARNING,
                    f"{file.name} exports part of its static {library.title}: it will crash once "
                    "Python or a neighbour has loaded another copy globally",
                    hide_advice(file),
                    {file: f"exports {some([demangled(names[0]), *names[1:]])}"},
                    (library, file.distribution),
                    names,
                    library,
                )


def _each_file(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        copies = [copy for copy in context.knowledge.copies(file).values() if any(copy.internals())]
        if not copies:
            continue
        widening = [one for one in context.scenarios if one.widens_scope]
        spreads = next((one for one in widening if file in one.process.global_scope), None)
        exposed = any(any(_open_to_takeover(context, file, one.internals())) for one in copies)
        if spreads:
            risk = "it is loaded globally, so any neighbour with its own copy will bind to it"
        elif exposed:
            risk = "any neighbour loaded globally will take over its references"
        else:
            risk = "its own references are bound, so only loading it globally can do harm"
        exported = count(sum(len(copy.exported) for copy in copies), "symbol")
        evidence = f"exports {exported}" + (f", {spreads.how_loaded(file)}" if spreads else "")
        fix = hide_advice(file)
        if any(file.elf.soname in other.elf.needed for other in context.files):
            fix += "; if other files borrow its copy, keep that exported and add -Wl,-Bsymbolic"
        yield Clash(
            Severity.WARNING if spreads or exposed else Severity.NOTE,
            f"{file.name} exports its copy of {' and '.join(map(str, copies))}: {risk}",
            fix,
            {file: evidence},
            file,
            library=copies[0].library,
        )


def _libraries(context: Context) -> list[Binary]:
    return [file for file in context.files if file.role is Role.MAIN and not file.elf.is_program]


def _open_to_takeover(context: Context, file: Binary, names: Iterable[str]) -> Iterator[str]:
    """Those of its exports for which the file would use an earlier file's definition."""
    is_musl = context.model.environment.uses_musl
    for name in names if is_musl or not file.elf.symbolic else ():
        if name in file.symbols.interposable and (is_musl or name not in file.symbols.protected):
            yield name
