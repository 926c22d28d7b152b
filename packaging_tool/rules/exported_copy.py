"""A static copy is exported, so that a neighbour loaded globally will mix with it."""

from collections.abc import Iterable, Iterator
from functools import partial

from packaging_tool.analysis.advice import hide
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Repair, Rule
from packaging_tool.base.wording import count, some_symbols
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.model.python.events import Certainty

RULE = Rule("exported-copy", repair=Repair.HIDE_SYMBOLS)


def check(context: Context) -> Iterator[Problem]:
    if context.scenarios.is_recorded:  # its neighbours are known, and judged as they were
        return
    yield from _each_file(context)
    yield from _static_system_libraries(context)


def _static_system_libraries(context: Context) -> Iterator[Problem]:
    for file in _libraries(context):
        for library, users in context.knowledge.exposed_users(file):
            if names := sorted(_open_to_takeover(context, file, users)):
                yield Problem(
                    rule=RULE,
                    harm=Harm.RISKY,
                    what=f"{file} exports part of its static {library}: it will crash once "
                    "Python or a neighbour has loaded another copy globally",
                    fix=partial(hide, context, file, None),
                    files={file: f"exports {some_symbols(names)}"},
                    cause=(library, file.distribution),
                    names=names,
                    library=library,
                )


def _each_file(context: Context) -> Iterator[Problem]:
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
        yield Problem(
            rule=RULE,
            harm=Harm.RISKY if spreads or is_open else Harm.HARMLESS,
            what=f"{file} exports its copy of {' and '.join(map(str, copies))}: {risk}",
            fix=partial(hide, context, file, copies[0].library, is_victim=is_open and not spreads),
            files={file: evidence},
            cause=file,
            crowd=file.distribution,  # so many have one cause: how their build links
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
