"""Whether a file's own `operator new` and `delete` can be taken over without harm."""

import functools
from collections.abc import Iterable

from packaging_tool.elf.code.calls import CallGraph
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import is_allocator, libraries
from packaging_tool.known.system import system_library

# An operator that forwards to the C library's heap does so within this many calls. Any operator
# reaches `malloc` further down, when it throws `std::bad_alloc`.
_FORWARDING_DEPTH = 3


@functools.cache
def system_allocators() -> frozenset[str]:
    """The names of `operator new` and `delete`."""
    uses = (library.system for library in libraries().values() if library.system)
    files = (system_library(use.soname) for use in uses if use.allocators)
    return frozenset(name for file in files for name in file.symbols.exports if is_allocator(name))


@functools.lru_cache(maxsize=64)
def has_a_second_way_in(file: Binary) -> bool:
    """Whether the operators have a heap of their own, which other code of the file uses too."""
    # An operator that the file itself never calls still shows where its heap is.
    names = common(system_allocators(), file.symbols.exports)
    graph = CallGraph(file.elf)
    heap = {
        name for library in libraries().values() if library.system for name in library.system.heap
    }
    operators = {file.symbols.definition(name).address for name in names}
    operators = {address for address in operators if not _only_forwards(graph, address)}
    own, level = set(operators), operators
    for _ in range(_FORWARDING_DEPTH):
        calls = [call for function in level for call in graph.calls(function)]
        if any(symbol in heap for _, symbol in calls):
            return False
        level = {callee for callee, symbol in calls if isinstance(callee, int) and not symbol} - own
        own |= level
    helpers = [callee for f in sorted(operators) for callee, _ in graph.calls(f) if callee in own]
    state = _variables(graph, operators)
    probed = dict.fromkeys([*sorted(operators), *helpers, *state])
    return any(graph.users(target) - own for target in probed if isinstance(target, int))


def _only_forwards(graph: CallGraph, operator: int) -> bool:
    """As a sized `operator delete` does that jumps to another file's plain one."""
    callees = [callee for callee, _ in graph.calls(operator)]
    return bool(callees) and all(callee in system_allocators() for callee in callees)


def _variables(graph: CallGraph, functions: Iterable[int]) -> list[int]:
    image = graph.pointers.image
    used = (
        graph.machine.data_addresses(graph.code(address), address) or ()
        for address in sorted(functions)
    )
    addresses = sorted({address for some in used for address in some})
    return [
        address
        for address in addresses
        if image.is_mutable(address) and not graph.pointers.at(address).symbol
    ]
