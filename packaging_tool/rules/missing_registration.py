"""Something that the user requires is in no file that the import loads, or is not registered."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.wording import some
from packaging_tool.elf.code.immediates import builds_text
from packaging_tool.elf.mangling import mangled_scope, scope_path
from packaging_tool.elf.symbols import read_link_symbols
from packaging_tool.inputs.model import Binary, reading
from packaging_tool.known.catalogue import Registry, matches, registries
from packaging_tool.model.scenarios.scenario import Scenario
from packaging_tool.rules.incomplete_analysis import unanswered

RULE = Rule("missing-registration", is_about_a_name=True, is_about_the_inputs=True)

_LINK_IT_WHOLE = "link its object, or its archive with `-Wl,--whole-archive`, into a loaded file"


def check(context: Context) -> Iterator[Problem]:
    if not context.files:
        return
    for text in context.required:
        scenario = context.scenarios.whole_import
        if not any(_contains(file, text) for file in scenario.process.objects):
            yield from _without_the_string(context, text)
            continue
        for registry in registries():
            if registry.readers:
                yield from _unregistered(context, scenario, registry, text)


def _without_the_string(context: Context, text: str) -> Iterator[Problem]:
    """No loaded file has the text whole, but its code may put the text together."""
    loaded = context.scenarios.whole_import.process.objects
    built = {file: builds_text(file.elf, text.encode()) for file in context.files}
    if any(built.get(file) for file in loaded):
        return
    holders = [file for file in context.files if built[file] or _contains(file, text)]
    problem = _not_surely_loaded(context, text, holders)
    if not holders and any(built[file] is None for file in built if file in loaded):
        doubt = Doubt("no code puts so short a name together from numbers, which cannot be told")
        problem = replace(problem, only_if=[doubt])
    yield problem


def nothing_native(text: str) -> Problem:
    what = "is in none of the inputs: they hold no ELF file"
    return _error(text, what, "check that the build puts its native files into the wheel", {})


def _error(text: str, what: str, fix: str, files: dict[Binary, str]) -> Problem:
    what = f"'{text}' {what}"
    return Problem(
        rule=RULE, harm=Harm.STOPS, what=what, fix=fix, files=files, cause=text, names=[text]
    )


def _not_surely_loaded(context: Context, text: str, holders: list[Binary]) -> Problem:
    for site, scenario in context.scenarios.computed_imports():
        if reached := [file for file in holders if file in scenario.process.objects]:
            return Problem(
                rule=RULE,
                harm=Harm.STOPS,
                what=f"'{text}' may be in no file that the import loads",
                only_if=[
                    Doubt(f"the name that {site} computes does not lead to {some(reached)}", site)
                ],
                fix="see whether it does, under `packaging-tool run`, and state the import "
                "with `--import`",
                files=dict.fromkeys(reached, "has it, and may be loaded"),
                cause=text,
                names=[text],
            )
    return _not_loaded(context.scenarios.whole_import, text, holders)


def _not_loaded(scenario: Scenario, text: str, holders: list[Binary]) -> Problem:
    what = f"is in no file that {scenario if scenario.actions else 'the import'} loads"
    if holders:
        fix = "import that file from the package, or move the registration (see `choose-host`)"
        files = dict.fromkeys(holders, "has it, but is not loaded")
        problem = _error(text, f"{what}: it is only in {some(holders)}", fix, files)
    else:
        problem = _error(text, f"{what}: it is in none of the inputs", _LINK_IT_WHOLE, {})
    return problem if scenario.uncertainty else replace(problem, scenario=scenario)


def _unregistered(
    context: Context, scenario: Scenario, registry: Registry, name: str
) -> Iterator[Problem]:
    """The ways in which a loaded name misses this registry, if it is seen to be meant for it."""
    process, library = scenario.process, registry.library
    if not any(context.copy_in(file, library) for file in process.objects):
        return
    holders = [file for file in (*context.files, *process.objects) if _occurrences(file, name)]
    registrars = [
        file for file in dict.fromkeys(holders) if _registers(context, file, registry, name)
    ]
    loaded = [file for file in dict.fromkeys(holders) if file in process.objects]
    users = [file for file in loaded if _looks_up(context, file, registry, name)]
    active = [file for file in registrars if file in process.objects]
    for file in loaded:
        if file not in active and _defines(context, file, registry, name) is None:
            yield unanswered(file, f"whether '{name}' is registered, or only asked for", library)
    if not active:
        if registrars:
            yield _not_surely_loaded(context, name, registrars)
        elif (
            users == loaded
            and users
            and all(_defines(context, file, registry, name) is False for file in users)
        ):
            what = "will not be found: it is asked for, but no loaded file registers it"
            yield _error(
                name, what, _LINK_IT_WHOLE, dict.fromkeys(users, "has it only in a pipeline")
            )
        return
    tables = {context.routes.owner(process, file, registry) for file in active}
    for user in users or _other_readers(context, scenario, registry, tables):
        table = _table_read_by(context, scenario, user, registry)
        if table and table not in tables and _defines(context, table, registry, name) is False:
            yield _error(
                name,
                f"will not be found: it registers with another copy of {library} than {user} reads",
                f"link the registration into {table}, or have both files use one shared {library}",
                {active[0]: "registers it", user: f"looks it up in {table}"},
            )


def _registers(context: Context, file: Binary, registry: Registry, name: str) -> bool:
    code = context.knowledge.startup(file)
    return bool(code and any(entry.name == name for entry in code.registrations(registry) or ()))


def _defines(context: Context, file: Binary, registry: Registry, name: str) -> bool | None:
    """Whether the file may hold the pass, and register it later than start-up. None if unknown."""
    code = context.knowledge.startup(file)
    whole = [address for address, is_part in _occurrences(file, name) if not is_part]
    answers = {code.is_only_looked_up(registry, text) if code else None for text in whole}
    if False in answers:
        return True
    return None if None in answers else False


def _looks_up(context: Context, file: Binary, registry: Registry, name: str) -> bool:
    is_in_a_pipeline = any(is_part for _, is_part in _occurrences(file, name))
    return is_in_a_pipeline or _defines(context, file, registry, name) is False


def _other_readers(
    context: Context, scenario: Scenario, registry: Registry, tables: set[Binary]
) -> list[Binary]:
    """The files that read another table, if nothing reads the tables that have the name."""

    def reads(file: Binary) -> bool:
        code = context.knowledge.startup(file)
        return not code or code.reads(registry) is not False

    if any(map(reads, tables)):
        return []
    return [
        f for f in scenario.process.objects if context.copy_in(f, registry.library) and reads(f)
    ]


def _table_read_by(
    context: Context, scenario: Scenario, user: Binary, registry: Registry
) -> Binary | None:
    for provider, names in scenario.process.objects[user].bindings.foreign.items():
        if any(matches(registry.readers, name) for name in names):
            return provider
    return user if context.copy_in(user, registry.library) else None


def _occurrences(file: Binary, name: str) -> list[tuple[int, bool]]:
    """Where a string has the name, and whether as a part of a pipeline such as `module(name)`."""
    pattern = re.compile(
        re.escape(name.encode()) + rb"(?:\0|([,){])(?<=[,(\0]%b.))" % re.escape(name.encode())
    )
    chunks = file.elf.contents.constants() if file.elf.contents else ()
    return [
        (at + match.start(), bool(match[1]))
        for at, chunk in chunks
        for match in pattern.finditer(chunk)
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
