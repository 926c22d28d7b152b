"""What an audit can learn while a core waits for the last, largest member to be inflated.

Each step is short, and fills a cache that the rules will most likely ask.
"""

import importlib
from collections.abc import Iterator

from .elf.hashed import gnu_hash
from .inputs.model import Binary, Input
from .libraries.knowledge import Knowledge
from .libraries.type_keys import LARGE
from .plan.inventory import calls_the_loader
from .rules import rules


def learn_ahead(inputs: list[Input], knowledge: Knowledge) -> Iterator[object]:
    yield rules()
    wheels = [item for item in inputs if item.wheel]
    for source in [source for item in wheels for source in list(item.sources.values())]:
        if source.learn(calls_the_loader):
            importlib.import_module(".plan.program", __package__)
        yield None
    files = [file for item in wheels for file in item.binaries]
    files.sort(key=lambda file: -file.elf.size)
    yield from _native_loads(files, knowledge)
    yield from _bound_types(files, knowledge)
    for file in files:
        yield list(map(gnu_hash, file.symbols.imports))


def _native_loads(files: list[Binary], knowledge: Knowledge) -> Iterator[object]:
    exporting = set()
    for file in files:
        for copy in knowledge.copies(file).values():
            if copy.exported:
                exporting.add(file.distribution)
        yield None
    for file in files:
        is_suspect = file.distribution in exporting and "dlopen" in file.symbols.imports
        if is_suspect and (code := knowledge.startup(file)):
            yield code.opens_globally()


def _bound_types(files: list[Binary], knowledge: Knowledge) -> Iterator[object]:
    for file in files:
        yield knowledge.binding_libraries(file)
    for (library, _), users in knowledge.binding_users(files).items():
        assert library.types
        for file in users if len(users) > 1 else ():
            if file.elf.size <= LARGE and knowledge.can_read_code(file):
                yield knowledge.type_names(file, library.types)
                yield knowledge.bound_types(file).candidates(library.types)
