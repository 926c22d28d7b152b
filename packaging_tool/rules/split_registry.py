"""Two hidden copies of a library each keep state that the files take to be one."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from packaging_tool.analysis.advice import hide
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.crossings import Call, call_of, copy_used_by
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base import limits
from packaging_tool.base.wording import short_symbol, some
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import (
    Library,
    Registry,
    matching,
    registries,
    registry_exports,
)
from packaging_tool.model.scenarios.plugins import interfaces_of
from packaging_tool.rules.incomplete_analysis import unanswered

RULE = Rule("split-registry")


def check(context: Context) -> Iterator[Problem]:
    lost = list(_lost_registrations(context))
    yield from lost
    reported = {file for problem in lost if problem.harm is Harm.STOPS for file in problem.files}
    for library, holders in Counter(copy.library for copy in context.copies()).items():
        if holders > 1:
            crossings = _crossing_objects(context, library)
            yield from (problem for problem in crossings if reported.isdisjoint(problem.files))


def _crossing_objects(context: Context, library: Library) -> Iterator[Problem]:
    # For each file that is called with the library's objects: one caller for each copy in use.
    sides: dict[Binary, dict[Binary, Call]] = {}
    # Where the loader can join two exported copies, `mixed-copies` judges that.
    copies = (copy for copy in context.copies() if copy.library is library)
    hidden = {copy.file for copy in copies if not any(copy.internals())}
    providers = set(_reached_by_hidden_copies(context, library, hidden))
    for scenario, loaded in context.loads:
        for provider in filter(providers.__contains__, loaded.bindings.foreign):
            if call := call_of(library, loaded, provider):
                for side in scenario.process.objects[provider], loaded:
                    if holder := copy_used_by(library, side, context.knowledge):
                        sides.setdefault(provider, {}).setdefault(holder, call)
    for provider, calls in sides.items():
        for file in filter(hidden.__contains__, calls):
            others = (other for other in calls if other is not file)
            if other := next((o for o in others if _meet(context, file, o)), None):
                yield _crossing(context, library, provider, {f: calls[f] for f in (file, other)})
                break


def _reached_by_hidden_copies(
    context: Context, library: Library, hidden: set[Binary]
) -> Iterator[Binary]:
    """The files that hold or may borrow such a copy, and those to which they hand objects."""
    for _, loaded in context.loads:
        lenders = loaded.bindings.foreign
        if loaded.file in hidden or not hidden.isdisjoint(lenders):
            yield loaded.file
            yield from (provider for provider in lenders if call_of(library, loaded, provider))


def _meet(context: Context, first: Binary, other: Binary) -> bool:
    return next(context.scenarios.together(first, other), None) is not None


def _crossing(
    context: Context, library: Library, provider: Binary, calls: dict[Binary, Call]
) -> Problem:
    first, other = calls
    files = {provider: "passes the objects on"}
    for holder, call in calls.items():
        verb = "defines" if holder is provider else "calls"
        if call.caller is not holder and holder is not provider:
            verb = f"lends it to {call.caller}, which calls"
        files[holder] = f"{context.copy_in(holder, library)}; {verb} {short_symbol(call.function)}"
    return Problem(
        rule=RULE,
        harm=Harm.RISKY,
        what=f"{first} and {other} each have their own copy of {library}, and hand its objects "
        f"to each other through {provider}: a pass or an analysis of one is unknown to the other",
        fix=f"link {library} into {provider} alone, and export from there what the others use",
        files=files,
        affected=[] if provider in calls else [provider],
        cause=("objects", frozenset(calls)),
        library=library,
    )


def _lost_registrations(context: Context) -> Iterator[Problem]:
    for registry in registries():
        if not registry.reader_text:
            continue
        library = registry.library
        holders = (copy.file for copy in context.copies() if copy.library is library)
        files = [file for file in holders if not file.elf.is_program]
        for file in files:
            if not _is_hidden(file, registry):
                continue
            others = [other for other in files if other is not file]
            problem = _hidden_in_a_plugin(context, library, file)
            if problem := problem or _beside_its_api(context, library, file):
                yield problem
            elif others:
                yield from _check_file(context, registry, file, others)


def _hidden_in_a_plugin(context: Context, library: Library, file: Binary) -> Problem | None:
    if not any(interface in library.plugins for interface in interfaces_of(file)):
        return None
    scenario = next((way for way in context.scenarios.loading(file) if way.program), None)
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        what=f"the plugin {file} has a hidden copy of {library}, so its program never sees "
        "its passes, and crashes on its dialects",
        fix=partial(hide, context, file, library),
        files={file: f"{context.copy_in(file, library)}; uses its own registry and type ids"},
        cause=file,
        library=library,
        scenario=scenario,
    )


def _beside_its_api(context: Context, library: Library, file: Binary) -> Problem | None:
    """Finds a hidden copy in a file that gets another copy's objects through the C API."""
    borrowed = matching(library.c_api, file.symbols.imports)
    routes = context.scenarios.loading(file)
    lenders = (routes[0].process.provider(file, name) for name in borrowed if routes)
    lender = next((other for other in lenders if other and context.copy_in(other, library)), None)
    if not lender:
        return None
    return Problem(
        rule=RULE,
        harm=Harm.RISKY,
        what=f"{file} has a hidden copy of {library}, and also uses the one in {lender} "
        "through its C API: an object of one will crash the other",
        fix=f"link the {library} libraries that {file} needs into {lender}, and export "
        "them from there",
        files={
            file: f"{context.copy_in(file, library)}; calls {some(borrowed)}",
            lender: f"{context.copy_in(lender, library)}; exports the C API",
        },
        cause=file,
        library=library,
    )


def _is_hidden(file: Binary, registry: Registry) -> bool:
    route = registry.route[0]
    return not matching(route, file.symbols.imports) and not registry_exports(file.symbols, route)


def _check_file(
    context: Context, registry: Registry, file: Binary, others: list[Binary]
) -> Iterator[Problem]:
    library = registry.library
    question = f"whether a {registry.noun} is lost in a hidden copy of {library}"
    is_alone = all(other.distribution != file.distribution for other in others)
    # A project's only copy, in so large a file, is hardly a plugin for another project's.
    is_a_compiler = is_alone and file.elf.size > limits.WHOLE_COMPILER_BYTES
    code = None if is_a_compiler else context.knowledge.startup(file)
    if not code:
        yield unanswered(file, question, library)
        return
    names = {entry.name for entry in code.registrations(registry) or ()}
    if not names or code.reads(registry):
        return
    if code.reads(registry) is None:
        yield unanswered(file, question, library)
        return
    for user in others:
        theirs = context.knowledge.startup(user)
        if not theirs or (_is_hidden(user, registry) and theirs.reads(registry) is False):
            continue
        lost = sorted(names - {entry.name for entry in theirs.registrations(registry) or ()})
        if lost and (scenario := next(context.scenarios.together(user, file), None)):
            yield Problem(
                rule=RULE,
                harm=Harm.RISKY,
                what=f"in {scenario.told(file, user)}, {registry.noun} "
                f"{some(list(map(repr, lost)))} registers with a hidden copy of {library} that "
                "nothing reads",
                fix=f"link the registration into {user}, or have both files use one "
                f"shared {library}",
                files={
                    file: f"{context.loaded_as(scenario, file, library)}; uses its own registry",
                    user: f"{context.loaded_as(scenario, user, library)}; reads another registry",
                },
                affected=[user],
                cause=file,
                names=lost,
                library=library,
                scenario=scenario,
            )
            return
