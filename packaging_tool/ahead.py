"""What an audit can learn while a core waits for the last, largest member to be inflated.

Each step is short, and fills a cache that the rules will most likely ask.
"""

import importlib
from collections import Counter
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
        yield source.learn(calls_the_loader) and importlib.import_module(
            ".plan.program", __package__
        )
    files = sorted((file for item in wheels for file in item.binaries), key=lambda f: -f.elf.size)
    exporting = set()
    for file in files:
        if sum(len(copy.exported) for copy in knowledge.copies(file).values()):
            exporting.add(file.distribution)
        yield None
    for file in files:
        is_suspect = file.distribution in exporting and "dlopen" in file.symbols.imports
        code = knowledge.startup(file) if is_suspect else None
        yield code and code.opens_globally()
    yield from _bound_types(files, knowledge)
    for file in files:
        yield list(map(gnu_hash, file.symbols.imports))


def _bound_types(files: list[Binary], knowledge: Knowledge) -> Iterator[object]:
    users = Counter[object]()
    for file in files:
        yield users.update(knowledge.binding_libraries(file))
    for file in filter(knowledge.can_read_code, files):
        for library, key in knowledge.binding_libraries(file):
            if library.types and users[library, key] > 1 and file.elf.size <= LARGE:
                yield knowledge.type_names(file, library.types)
                yield knowledge.bound_types(file).candidates(library.types)
