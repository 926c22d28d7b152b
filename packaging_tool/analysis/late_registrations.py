"""Names that a program registers from `main`, before it loads its plugins.

That code is reached through function pointers, so it is found backwards: from the name's string.
"""

import re

from packaging_tool.base import limits
from packaging_tool.elf.code.calls import CallGraph
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import Registry

from .registrations import Registration, StartupCode


def registered_by_program(
    file: Binary, program: Binary, registry: Registry, name: str
) -> Registration | None:
    """The registration of `name` in the file, if the program's own calls can lead to it."""
    graph = CallGraph(file.elf)
    text = re.escape(name.encode() + b"\0")
    places = {
        start + match.start()
        for start, chunk in file.elf.mapped.constants()
        for match in re.finditer(text, chunk)
    }
    for function in sorted(graph.users_of_data(places) if places else ()):
        registrations = StartupCode(file, [function]).registrations(registry) or []
        found = next((entry for entry in registrations if entry.name == name), None)
        if found and (is_called := _is_called(graph, function, program)) is not False:
            return found._replace(program=program, is_certain=bool(is_called))
    return None


def _is_called(graph: CallGraph, function: int, program: Binary) -> bool | None:
    """Whether an export that the program uses leads to it. None if that is unknown."""
    symbols = graph.elf.symbols
    if graph.elf is program.elf:
        return True
    used = common(program.symbols.imports, symbols.exports)
    entries = {symbols.definition(name).address for name in used}
    names = {symbols.definition(name).address: name for name in symbols.interposable}
    seen = [function]
    for callee in seen:
        if callee in entries:
            return True
        if len(seen) > limits.CLIMBED_FUNCTIONS:
            return None
        seen += graph.callers(callee, names.get(callee, "")).difference(seen)
    return False
