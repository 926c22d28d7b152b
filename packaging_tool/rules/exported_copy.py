"""A static copy is exported, so that a neighbour loaded globally will mix with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Role
from ..plan.events import Certainty
from .advice import hide
from .clash import Clash, Repair, Rule
from .context import Context

_MOST_APART = 3  # more such files in one distribution have one cause: how its build links


def check(context: Context) -> Iterator[Clash]:
    if context.scenarios.is_recorded:  # its neighbours are known, and judged as they were
        return
    groups: dict[tuple[str, Severity], list[Clash]] = {}
    for clash in _each_file(context):
        groups.setdefault((next(iter(clash.files)).distribution, clash.severity), []).append(clash)
    for cause, clashes in groups.items():
        yield from (replace(c, cause=cause) if len(clashes) > _MOST_APART else c for c in clashes)
    yield from _static_system_libraries(context)


def _static_system_libraries(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        for library, users in context.knowledge.exposed_users(file):
            if names := sorted(_open_to_takeover(context, file, users)):
                yield Clash(
                    Severity.WARNING,
                    Fact("exports-a-part", file=file, library=library),
                    hide(context, file, None),
                    {file: Fact("exports-these", names=names)},
                    (library, file.distribution),
                    names,
                    library,
                )


def _each_file(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        copies = [copy for copy in context.knowledge.copies(file).values() if any(copy.internals())]
        if not copies:
            continue
        exposing = context.scenarios.exposing(file)
        spreads = next((one for one in exposing if one.sort_key[0] is Certainty.SURE), None)
        is_open = any(any(_open_to_takeover(context, file, one.internals())) for one in copies)
        risk = "is-global" if spreads else "can-be-taken-over" if is_open else "is-bound"
        exported = sum(len(copy.exported) for copy in copies)
        how = spreads and spreads.how_loaded(file)
        yield Clash(
            Severity.WARNING if spreads or is_open else Severity.NOTE,
            Fact("exports-its-copy", file=file, copies=copies, risk=Fact(risk)),
            hide(context, file, copies[0].library, is_victim=is_open and not spreads),
            {file: Fact("exports-so-many", exported=exported, how=how)},
            file,
            library=copies[0].library,
        )


def _libraries(context: Context) -> list[Binary]:
    return [file for file in context.files if file.role is Role.MAIN and not file.elf.is_program]


def _open_to_takeover(context: Context, file: Binary, names: Iterable[str]) -> Iterator[str]:
    """Those of its exports for which the file would use an earlier file's definition."""
    is_musl = context.uses_musl
    for name in names if is_musl or not file.elf.symbolic else ():
        if name in file.symbols.interposable and (is_musl or name not in file.symbols.protected):
            yield name


RULE = Rule("exported-copy", 30, check, repair=Repair.HIDE_SYMBOLS)
