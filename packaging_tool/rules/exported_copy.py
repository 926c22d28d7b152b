"""A static copy is exported, so that a neighbour loaded globally will mix with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging_tool.analysis.advice import hide
from packaging_tool.analysis.clash import Clash, Repair, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.base import limits
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import count, some_symbols
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.python.events import Certainty


def check(context: Context) -> Iterator[Clash]:
    if context.scenarios.is_recorded:  # its neighbours are known, and judged as they were
        return
    groups: dict[tuple[str, Severity], list[Clash]] = {}
    for clash in _each_file(context):
        groups.setdefault((next(iter(clash.files)).distribution, clash.severity), []).append(clash)
    for cause, clashes in groups.items():
        if len(clashes) > limits.SHOWN_EXPORTERS:  # so many have one cause: how their build links
            clashes = [replace(clash, cause=cause) for clash in clashes]
        yield from clashes
    yield from _static_system_libraries(context)


def _static_system_libraries(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        for library, users in context.knowledge.exposed_users(file):
            if names := sorted(_open_to_takeover(context, file, users)):
                yield Clash(
                    severity=Severity.WARNING,
                    headline=f"{file} exports part of its static {library}: it will crash once "
                    "Python or a neighbour has loaded another copy globally",
                    fix=hide(context, file, None),
                    files={file: f"exports {some_symbols(names)}"},
                    cause=(library, file.distribution),
                    names=names,
                    library=library,
                )


def _each_file(context: Context) -> Iterator[Clash]:
    for file in _libraries(context):
        copies = [copy for copy in context.knowledge.copies(file).values() if any(copy.internals())]
        if not copies:
            continue
        exposing = context.scenarios.exposing(file)
        spreads = next(
            (scenario for scenario in exposing if scenario.certainty is Certainty.SURE), None
        )
        is_open = any(any(_open_to_takeover(context, file, copy.internals())) for copy in copies)
        evidence = f"exports {count(sum(len(copy.exported) for copy in copies), 'symbol')}"
        if spreads:
            risk = "it is loaded globally, so any neighbour with its own copy will bind to it"
            evidence += f", {spreads.how_loaded(file)}"
        elif is_open:
            risk = "any neighbour loaded globally will take over its references"
        else:
            risk = "its own references are bound, so only loading it globally can do harm"
        yield Clash(
            severity=Severity.WARNING if spreads or is_open else Severity.NOTE,
            headline=f"{file} exports its copy of {' and '.join(map(str, copies))}: {risk}",
            fix=hide(context, file, copies[0].library, is_victim=is_open and not spreads),
            files={file: evidence},
            cause=file,
            library=copies[0].library,
        )


def _libraries(context: Context) -> list[Binary]:
    return [file for file in context.files if file.role is Role.MAIN and not file.elf.is_program]


def _open_to_takeover(context: Context, file: Binary, names: Iterable[str]) -> Iterator[str]:
    """Those of its exports for which the file would use an earlier file's definition."""
    is_musl = context.uses_musl
    if file.elf.symbolic and not is_musl:
        return
    for name in names:
        if name in file.symbols.interposable and (is_musl or name not in file.symbols.protected):
            yield name


RULE = Rule("exported-copy", check, repair=Repair.HIDE_SYMBOLS)
