"""A file registers with its own hidden copy of a registry, which nothing ever reads."""

from collections.abc import Iterator

from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary
from ..libraries.catalogue import Library, libraries, matching, registry_exports
from .clash import Clash, Rule
from .context import Context

# A project's only copy, in a file of this many bytes, is no plugin for another project's.
WHOLE_COMPILER = 128 << 20


def check(context: Context) -> Iterator[Clash]:
    for library, file, files in _hidden_copies(context):
        if not _is_a_whole_compiler(file, files):
            yield from _check_file(context, library, file, files)


def not_searched(context: Context) -> Iterator[tuple[Library, Binary]]:
    for library, file, files in _hidden_copies(context):
        if _is_a_whole_compiler(file, files):
            yield library, file


def _hidden_copies(context: Context) -> Iterator[tuple[Library, Binary, list[Binary]]]:
    """Each with all the files that hold a copy, if there are others."""
    for library in libraries().values():
        if library.registry and library.registry.reader_text:
            copies = [copy.file for copy in context.copies() if copy.library is library]
            files = [file for file in copies if not file.elf.is_program]
            for file in files if len(files) > 1 else ():
                if _is_hidden(file, library):
                    yield library, file, files


def _is_a_whole_compiler(file: Binary, others: list[Binary]) -> bool:
    is_alone = all(one is file or one.distribution != file.distribution for one in others)
    return is_alone and file.elf.size > WHOLE_COMPILER


def _is_hidden(file: Binary, library: Library) -> bool:
    assert library.registry
    route = library.registry.route[0]
    return not matching(route, file.symbols.imports) and not registry_exports(file.symbols, route)


def _check_file(
    context: Context, library: Library, file: Binary, others: list[Binary]
) -> Iterator[Clash]:
    registry = library.registry
    assert registry
    code = context.knowledge.startup(file)
    names = sorted({one.name for one in code.registrations(registry) or ()}) if code else []
    if not code or not names or code.reads(registry):
        return
    for user in others:
        theirs = context.knowledge.startup(user)
        if user is file or not theirs or (_is_hidden(user, library) and not theirs.reads(registry)):
            continue
        lost = sorted(set(names) - {one.name for one in theirs.registrations(registry) or ()})
        scenario = next(context.scenarios.together(user, file), None) if lost else None
        if scenario:
            yield Clash(
                Severity.WARNING,
                Fact("lost", scenario=scenario, noun=registry.noun, names=lost, library=library),
                Fact("move-or-share", user=user, library=library),
                {
                    file: Fact("uses-its-own", loaded=context.loaded_as(scenario, file, library)),
                    user: Fact("reads-another", loaded=context.loaded_as(scenario, user, library)),
                },
                file,
                lost,
                library,
                scenario,
            )
            return


RULE = Rule("split-registry", 60, check, reads_code=True)
