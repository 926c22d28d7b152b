"""Something that the user requires is in no file that the import loads, or is not registered."""

import re
from collections.abc import Iterator

from ..elf.names import mangled_scope, scope_path
from ..elf.symbols import read_link_symbols
from ..facts import Fact
from ..findings import Severity
from ..inputs.model import Binary, reading
from ..libraries.catalogue import Library, libraries, matches
from ..scenarios.scenario import Scenario
from .clash import Clash, Rule
from .context import Context


def check(context: Context) -> Iterator[Clash]:
    for text in context.required:
        scenario = context.scenarios.whole_import
        if not any(_contains(file, text) for file in scenario.process.objects):
            yield _not_loaded(scenario, text, [f for f in context.files if _contains(f, text)])
            continue
        for library in libraries().values():
            if library.registry and library.registry.readers:
                yield from _unregistered(context, scenario, library, text)


def nothing_native(text: str) -> Clash:
    return Clash(
        Severity.ERROR, Fact("no-elf", text=text), Fact("ship-it"), cause=text, names=[text]
    )


def _action(scenario: Scenario) -> Scenario | Fact:
    return scenario if scenario.actions else Fact("the-import")


def _not_loaded(scenario: Scenario, text: str, holders: list[Binary]) -> Clash:
    where = Fact("only-in", holders=holders) if holders else Fact("nowhere")
    return Clash(
        Severity.ERROR,
        Fact("not-loaded", text=text, action=_action(scenario), where=where),
        Fact("import-or-move") if holders else Fact("link-it-whole"),
        dict.fromkeys(holders, Fact("has-it")),
        text,
        [text],
        scenario=None if scenario.uncertainty else scenario,
    )


def _unregistered(
    context: Context, scenario: Scenario, library: Library, name: str
) -> Iterator[Clash]:
    """Only for a name that can be seen to be one of this registry's."""
    assert library.registry
    process = scenario.process
    if not any(context.copy_in(file, library) for file in process.objects):
        return
    holders = [file for file in (*context.files, *process.objects) if _occurrences(file, name)]
    registrars = [
        file for file in dict.fromkeys(holders) if _registers(context, file, library, name)
    ]
    loaded = [file for file in dict.fromkeys(holders) if file in process.objects]
    users = [file for file in loaded if _looks_up(context, file, library, name)]
    active = [file for file in registrars if file in process.objects]
    if not active:
        if registrars:
            yield _not_loaded(scenario, name, registrars)
        elif (
            users == loaded
            and users
            and not any(_defines(context, f, library, name) for f in users)
        ):
            headline = Fact("never-registered", text=name, noun=library.registry.noun)
            files = dict.fromkeys(users, Fact("asks-for-it"))
            yield Clash(Severity.ERROR, headline, Fact("link-it-whole"), files, name, [name])
        return
    tables = {context.routes.owner(process, file, library) for file in active}
    for user in users or _other_readers(context, scenario, library, tables):
        table = _table_read_by(context, scenario, user, library)
        if table and table not in tables and not _defines(context, table, library, name):
            yield Clash(
                Severity.ERROR,
                Fact("other-registry", text=name, library=library, user=user),
                Fact("link-it-into", table=table, library=library),
                {active[0]: Fact("registers-it"), user: Fact("reads", table=table)},
                name,
                [name],
            )


def _registers(context: Context, file: Binary, library: Library, name: str) -> bool:
    assert library.registry
    code = context.knowledge.startup(file)
    return bool(
        code and any(one.name == name for one in code.registrations(library.registry) or ())
    )


def _defines(context: Context, file: Binary, library: Library, name: str) -> bool:
    """Whether the file may hold the pass, and register it later than start-up."""
    assert library.registry
    code = context.knowledge.startup(file)
    whole = [address for address, is_part in _occurrences(file, name) if not is_part]
    return any(not code or not code.is_only_looked_up(library.registry, one) for one in whole)


def _looks_up(context: Context, file: Binary, library: Library, name: str) -> bool:
    is_in_a_pipeline = any(is_part for _, is_part in _occurrences(file, name))
    return is_in_a_pipeline or not _defines(context, file, library, name)


def _other_readers(
    context: Context, scenario: Scenario, library: Library, tables: set[Binary]
) -> list[Binary]:
    """With no known user: if nothing reads the tables that have it, whatever reads another."""

    def reads(file: Binary) -> bool:
        assert library.registry
        code = context.knowledge.startup(file)
        return not code or code.reads(library.registry)

    if any(map(reads, tables)):
        return []
    return [f for f in scenario.process.objects if context.copy_in(f, library) and reads(f)]


def _table_read_by(
    context: Context, scenario: Scenario, user: Binary, library: Library
) -> Binary | None:
    assert library.registry
    for provider, names in scenario.process.objects[user].bindings.foreign.items():
        if any(matches(library.registry.readers, name) for name in names):
            return provider
    return user if context.copy_in(user, library) else None


def _occurrences(file: Binary, name: str) -> list[tuple[int, bool]]:
    """Where a string has the name, and whether as a part of a pipeline such as `module(name)`."""
    pattern = re.compile(
        re.escape(name.encode()) + rb"(?:\0|([,){])(?<=[,(\0]%b.))" % re.escape(name.encode())
    )
    chunks = file.elf.contents.constants() if file.elf.contents else ()
    return [
        (at + one.start(), bool(one[1])) for at, chunk in chunks for one in pattern.finditer(chunk)
    ]


def _contains(file: Binary, text: str) -> bool:
    contents = file.elf.contents
    if not contents:
        return False
    if text in file.symbols.exports or contents.find(text.encode()) is not None:
        return True
    image = contents.image
    if any(text.encode() in image.peek(s.address, s.file_size) for s in image.loaded if s.writable):
        return True
    with reading(file.name):
        linked = [name for name, symbol in read_link_symbols(image).items() if symbol.defined]
    if "::" not in text:
        return text in linked
    mangled = mangled_scope(text.partition("(")[0])
    return any(
        scope_path(name).startswith(mangled)
        for name in (*file.symbols.exports, *linked)
        if mangled in name
    )


RULE = Rule("missing-registration", 50, check, is_about_a_name=True, is_about_the_inputs=True)
