"""Something was not read or followed, so a clean result says less than it seems to."""

import functools
from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.inputs.model import Binary, Input, Role
from packaging_tool.known.catalogue import Library, Registry
from packaging_tool.model.python.source.modules import top_of

RULE = Rule("incomplete-analysis", is_about_a_name=True, is_about_the_inputs=True)


def check(context: Context) -> Iterator[Problem]:
    yield from _source(context)
    yield from _guesses(context)
    yield from _start_up_code(context)
    if variants := [
        file for file in context.scenarios.search.passed_over if file.role is Role.MAIN
    ]:
        yield Problem(
            rule=RULE,
            harm=Harm.HARMLESS,
            what="only the best `glibc-hwcaps` build of a library is modelled",
            not_checked="the `glibc-hwcaps` builds of a library for older CPUs",
            fix="none needed if the builds export the same symbols; else state one with `--load`",
            files=dict.fromkeys(variants, "is loaded on older CPUs only"),
            cause="variants",
        )
    if not context.scenarios.is_recorded:
        yield from _native_loads(context)


def unanswered(file: Binary, question: str, library: Library | None = None) -> Problem:
    """What another rule reports when its verdict rests on a search that gave no answer."""
    return Problem(
        rule=RULE,
        harm=Harm.HARMLESS,
        what=f"the machine code does not tell {question}",
        not_checked=question,
        fix="load the files for real, under `packaging-tool run`",
        files={file: "could not be followed to the end"},
        cause=question,
        library=library,
    )


def left_out(inputs: list[Input], installed: set[Input]) -> Iterator[Problem]:
    """What is in no installation that was judged."""
    judged = {item.distribution for item in inputs if item.role is Role.MAIN or item in installed}
    for item in inputs:
        for name, what, fix, may_hide_an_error in item.unread:
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY if may_hide_an_error else Harm.HARMLESS,
                what=f"{name} {what}",
                fix=fix,
                cause=(item, name, what),
                names=[name],
                inputs=[item.label],
            )
        if installed and item.binaries and item.distribution not in judged:
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY,
                what=f"the neighbour {item.label} can be installed with none of the inputs, "
                "so it is left out",
                fix="fetch it for each input's Python and machine: `--with-package "
                f"{item.distribution}`",
                cause=item,
                names=[item.distribution],
                inputs=[item.label],
            )


def not_compared(wheel: Input, is_a_mistake: bool) -> Problem:
    """A build that the last release lacks. It `is_a_mistake` if that is of another project."""
    return Problem(
        rule=RULE,
        harm=Harm.RISKY if is_a_mistake else Harm.HARMLESS,
        what=f"the last release has no build of {wheel.label} for its Python and machine, so "
        "all its findings count as new",
        fix="none needed for a new Python or machine; else pass that build with `--against`",
        cause=wheel,
        names=[wheel.distribution],
        inputs=[wheel.label],
    )


def _source(context: Context) -> Iterator[Problem]:
    native = {top_of(file.location) for file in context.files}
    for location, what, may_load_globally in context.scenarios.plan.gaps:
        has_natives = top_of(location) in native or "/" not in location
        yield Problem(
            rule=RULE,
            harm=Harm.RISKY if may_load_globally and has_natives else Harm.HARMLESS,
            what=f"{location} {what}",
            fix="state what it loads with `--import` and `--load`, or "
            f"{_record(context, location)}",
            cause=location,
            names=[location],
        )


def _guesses(context: Context) -> Iterator[Problem]:
    """Global loads of an unknown file, which are not tried against other packages."""
    if len({file.distribution for file in context.files}) < 2:
        return
    scenarios = (scenario for scenario in context.scenarios.all if scenario.made_global)
    for site in dict.fromkeys(scenario.guess for scenario in scenarios if scenario.guess):
        location = site.rpartition(":")[0] or site
        yield Problem(
            rule=RULE,
            harm=Harm.HARMLESS,
            what=f"{site} may load a library globally, and its name cannot be worked out",
            not_checked=f"whether the unknown library that {site} loads harms another package",
            fix=f"state it with `--load`, or {_record(context, location)}",
            cause=site,
            names=[location],
        )


def _start_up_code(context: Context) -> Iterator[Problem]:
    """The unread start-up code of files that share a registry. No verdict rests on the others'."""
    for (registry, owner), users in context.shared_registries.items():
        if all(file.role is not Role.MAIN for file in (owner, *users)):
            continue
        for file in (owner, *users):
            if gap := _gap_in(context, file, registry):
                yield Problem(
                    rule=RULE,
                    harm=gap[0],
                    what=f"start-up code {gap[1]}",
                    fix="load the files together under `packaging-tool run`",
                    files={file: f"reaches the registry in {owner}"},
                    cause=gap,
                    library=registry.library,
                )


def _gap_in(context: Context, file: Binary, registry: Registry) -> tuple[Harm, str] | None:
    code = context.knowledge.startup(file)
    risk = f"so {registry.library} may be given one {registry.noun} twice"
    if not code:
        return Harm.HARMLESS, f"is read only on x86-64 and AArch64, {risk}"
    if code.has_opaque_calls or code.may_register_indirectly(registry):
        return Harm.RISKY, f"makes its calls in a way that cannot be traced, {risk}"
    if code.is_cut_short:
        return Harm.HARMLESS, f"is too long or too deep to be read whole, {risk}"
    if registry in code.unnamed:
        return Harm.HARMLESS, f"registers a name that cannot be read, {risk}"
    return None


def _native_loads(context: Context) -> Iterator[Problem]:
    @functools.cache
    def exporter_in(distribution: str) -> Binary | None:
        """A library of the distribution that exports its copy of a known one."""
        own = (copy for copy in context.copies() if copy.file.distribution == distribution)
        exported = (copy.file for copy in own if any(copy.internals()))
        return next((file for file in exported if not file.elf.is_program), None)

    for file in context.files:
        if file.role is not Role.MAIN or "dlopen" not in file.symbols.imports:
            continue
        exporter = None if file.elf.is_program else exporter_in(file.distribution)
        code = exporter and context.knowledge.startup(file)
        if code and code.opens_globally:
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY,
                what="start-up code calls `dlopen` with RTLD_GLOBAL on a file that cannot be "
                f"known, and {exporter} would then take over any neighbour's copy of its library",
                fix=functools.partial(_record, context, file.location),
                files={file: "calls `dlopen` with RTLD_GLOBAL when it is loaded"},
                cause=("global", file.distribution),
            )
        else:
            yield Problem(
                rule=RULE,
                harm=Harm.HARMLESS,
                what="native code calls `dlopen`, and its file does not show what it opens",
                not_checked="what native code opens with `dlopen`; `packaging-tool run` shows that",
                fix=functools.partial(_record, context, file.location),
                files={file: "calls `dlopen`"},
                cause="dlopen",
            )


def _record(context: Context, location: str) -> str:
    index = context.scenarios.plan.index
    package = index.root_of(location) if "/" in location else location.partition(".")[0]
    file = context.scenarios.environment.files.get(location)
    if file and package not in index.top_level:  # as in `pkg.libs`, which is no package
        modules = context.knowledge.importers(context.scenarios.plan).modules
        keys = modules.get("" if file.is_unowned else file.distribution, ())
        own = [key for key in keys if key in index.top_level]
        package = min(own, key=lambda key: (key.startswith("_"), key), default=package)
    module = index.name(package)
    if not all(map(str.isidentifier, module.split("."))):
        return "record what it loads: put `packaging-tool run --` before the command that uses it"
    return f"record what it loads: `packaging-tool run -- python -c 'import {module}'`"
