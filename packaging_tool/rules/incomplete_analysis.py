"""Something was not read or followed, so a pass says less than it seems to."""

import functools
from collections.abc import Iterator, Sequence

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, Input, Role
from ..libraries.knowledge import Knowledge
from ..plan.modules import top_of
from .clash import Clash, Rule
from .context import Context
from .split_registry import not_searched


def check(context: Context) -> Iterator[Clash]:
    yield from _source(context)
    yield from _start_up_code(context)
    yield from _whole_compilers(context)
    variants = context.scenarios.search.passed_over
    if files := {file: Fact("is-a-variant") for file in variants if file.role is Role.MAIN}:
        yield Clash(Severity.NOTE, Fact("other-cpus"), Fact("load-a-variant"), files, "variants")
    if not context.scenarios.is_recorded:
        yield from _native_loads(context)


def left_out(inputs: list[Input], installed: set[Input]) -> Iterator[Clash]:
    """What is in no installation that was judged."""
    main = {item.distribution for item in inputs if item.role is Role.MAIN}
    fitting = {item.distribution for item in installed}
    for item in inputs:
        for reason, name, may_hide_an_error in item.unread:
            severity = Severity.WARNING if may_hide_an_error else Severity.NOTE
            headline, fix = Fact(reason, name=name), Fact(f"{reason}-fix")
            yield Clash(severity, headline, fix, names=[name], inputs=[item.label], cause=name)
        is_replaced = item.distribution in main or item.distribution in fitting
        if installed and item.binaries and not is_replaced:
            headline, fix = Fact("fits-nothing", name=item.label), Fact("fits-nothing-fix")
            yield Clash(
                Severity.WARNING, headline, fix, names=[item.distribution], inputs=[item.label]
            )


def _source(context: Context) -> Iterator[Clash]:
    native = {top_of(file.location) for file in context.files}
    for reason, location, may_load_globally in context.scenarios.plan.gaps:
        has_natives = top_of(location) in native or "/" not in location
        severity = Severity.WARNING if may_load_globally and has_natives else Severity.NOTE
        headline = Fact(reason, name=location)
        yield Clash(severity, headline, Fact("state-or-run"), cause=location, names=[location])


def _start_up_code(context: Context) -> Iterator[Clash]:
    """Only the files that share a registry: no verdict rests on what the others register."""
    for (library, owner), users in context.shared_registries.items():
        assert library.registry
        files = [owner, *users]
        for file in files if any(one.role is Role.MAIN for one in files) else ():
            code = context.knowledge.startup(file) if file.elf.contents else None
            if not code:
                reason, severity = "other-machine", Severity.NOTE
            elif code.has_opaque_calls():
                reason, severity = "opaque-calls", Severity.WARNING
            elif code.is_cut_short():
                reason, severity = "code-over-budget", Severity.NOTE
            else:
                continue
            headline = Fact(reason, noun=library.registry.noun, library=library)
            evidence = {file: Fact("shares-a-registry", owner=owner)}
            yield Clash(
                severity, headline, Fact("run-it"), evidence, (reason, library), (), library
            )


def _whole_compilers(context: Context) -> Iterator[Clash]:
    for library, file in not_searched(context):
        if file.role is Role.MAIN and library.registry:
            noun = library.registry.noun
            yield Clash(
                Severity.NOTE,
                Fact("not-searched", library=library, noun=noun),
                Fact("require-it", noun=noun),
                {file: Fact("is-a-whole-compiler", library=library)},
                ("not-searched", library),
                library=library,
            )


def _openers(files: Sequence[Binary]) -> list[Binary]:
    return [file for file in files if file.role is Role.MAIN and "dlopen" in file.symbols.imports]


def _global_openers(files: Sequence[Binary], knowledge: Knowledge) -> dict[Binary, Binary]:
    """Each with a file of its distribution that exports a known library."""

    @functools.cache
    def exporter_in(distribution: str) -> Binary | None:
        own = (one for one in files if one.distribution == distribution and not one.elf.is_program)
        copies = (copy for one in own for copy in knowledge.copies(one).values())
        return next((copy.file for copy in copies if any(copy.internals())), None)

    found = {}
    for file in _openers(files):
        if not file.elf.is_program and (exporter := exporter_in(file.distribution)):
            code = knowledge.startup(file)
            if code and code.opens_globally():
                found[file] = exporter
    return found


def _native_loads(context: Context) -> Iterator[Clash]:
    exporters = _global_openers(context.files, context.knowledge)
    for file in _openers(context.files):
        fix = Fact("run-this", module=_module_of(context, file))
        if exporter := exporters.get(file):
            headline = Fact("opens-globally", exporter=exporter)
            files = {file: Fact("calls-dlopen-globally")}
            yield Clash(Severity.WARNING, headline, fix, files, ("global", file.distribution))
        else:
            yield Clash(
                Severity.NOTE, Fact("native-loads"), fix, {file: Fact("calls-dlopen")}, "dlopen"
            )


def _module_of(context: Context, file: Binary) -> str:
    index = context.scenarios.plan.index
    return index.name(index.root_of(file.location)) or "MODULE"


RULE = Rule(
    "incomplete-analysis",
    105,
    check,
    is_about_a_name=True,
    is_about_the_inputs=True,
    reads_code=True,
    rehearse=_global_openers,
)
