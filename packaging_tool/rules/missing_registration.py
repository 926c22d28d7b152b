"""Something that the user requires is in no file that the import loads."""

from collections.abc import Iterator

from ..elf.names import mangled_scope, scope_path
from ..elf.symbols import read_link_symbols
from ..findings import Severity
from ..inputs.model import Binary, Role, reading
from ..loader.scenario import Scenario
from ..loader.simulate import exact
from .clash import Clash, Context
from .wording import running, some


def check(context: Context) -> Iterator[Clash]:
    if not context.required:
        return
    scenario = _import(context)
    for text in context.required:
        if any(_contains(file, text) for file in scenario.process.links):
            continue
        holders = [file for file in context.files if _contains(file, text)]
        action = running(scenario) if scenario.actions else "the import"
        if holders:
            where = f"it is only in {some([file.name for file in holders])}"
            fix = "import that file from the package, or move the registration (see choose-host)"
        else:
            where = "it is in none of the inputs"
            fix = "link its object, or its archive with -Wl,--whole-archive, into a loaded file"
        yield Clash(
            Severity.ERROR,
            f"'{text}' is in no file that {action} loads: {where}",
            fix,
            dict.fromkeys(holders, "has it, but is not loaded"),
            text,
            [text],
            scenario=None if scenario.doubt else scenario,
        )


def _import(context: Context) -> Scenario:
    model = exact(context.model)
    actions = context.model.stated
    if actions is None:
        index = model.plan.index
        main = [item for item in model.environment.inputs if item.role is Role.MAIN]
        own = {at for item in main for at in (*item.sources, *(f.location for f in item.binaries))}
        keys = [
            k for k in index.top_level() if (index.sources.get(k) or index.extensions[k]) in own
        ]
        actions = [action for key in keys for action in model.import_actions(key)]
    return model.follow(model.start(), actions)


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
