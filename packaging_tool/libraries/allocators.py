"""Whether a file's own `operator new` and `delete` can be taken over without harm."""

import functools
from collections.abc import Iterable

from ..elf.code.calls import CallGraph, can_read_code
from ..inputs.model import Binary
from .catalogue import libraries

_DEPTH = 3  # calls between an operator and the C library's heap
_MOST_PROBED = 8  # functions and variables; each costs a search of all the code


def has_a_second_way_in(file: Binary, names: set[str]) -> bool:
    """Whether the operators have a heap of their own, which other code of the file uses too."""
    return can_read_code(file.elf) and _probe(file, frozenset(names))


@functools.lru_cache(maxsize=64)
def _probe(file: Binary, names: frozenset[str]) -> bool:
    graph = CallGraph(file.elf)
    heap = {name for one in libraries().values() if one.system for name in one.system.heap}
    operators = {file.symbols.definition(name).address for name in names}
    own, level = set(operators), operators
    for _ in range(_DEPTH):
        calls = [call for function in level for call in graph.calls(function)]
        if any(symbol in heap for _, symbol in calls):
            return False
        level = {callee for callee, symbol in calls if isinstance(callee, int) and not symbol} - own
        own |= level
    helpers = [callee for f in sorted(operators) for callee, _ in graph.calls(f) if callee in own]
    state = _variables(graph, operators)
    probed = list(dict.fromkeys([*sorted(operators)[:2], *helpers, *state]))[:_MOST_PROBED]
    return any(graph.users(target) - own for target in probed if isinstance(target, int))


def _variables(graph: CallGraph, functions: Iterable[int]) -> list[int]:
    image = graph.pointers.image
    used = (graph.machine.data_addresses(graph.code(one), one) or () for one in sorted(functions))
    addresses = sorted({address for some in used for address in some})
    return [one for one in addresses if image.is_mutable(one) and not graph.pointers.at(one).symbol]
