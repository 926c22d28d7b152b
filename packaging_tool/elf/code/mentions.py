"""Which functions may use certain strings, found without disassembling them."""

import functools
from collections.abc import Collection, Iterable

from .calls import CallGraph

_POINTER_HOPS = 2  # between the code and a string: a GOT slot, then a variable


def may_mention(graph: CallGraph, functions: Iterable[int], texts: Collection[str]) -> list[int]:
    pointers, image = graph.pointers, graph.pointers.image
    wanted = {text.encode() for text in texts}
    longest = max(map(len, wanted), default=0)
    variables = [segment for segment in image.loaded if segment.writable]

    @functools.cache
    def leads_to_one(address: int, hops: int = _POINTER_HOPS) -> bool:
        if not (data := image.peek(address, longest + 1)):
            return False
        if data.partition(b"\0")[0] in wanted:
            return True
        if not hops or not any(segment.holds(address) for segment in variables):
            return False
        target, symbol = pointers.at(address)
        is_vtable = symbol and symbol.name.startswith("_ZTV")
        return not is_vtable and leads_to_one(target, hops - 1)

    def may(function: int) -> bool:
        addresses = graph.machine.data_addresses(graph.code(function), function)
        return addresses is None or any(map(leads_to_one, addresses))

    # Code for a fixed address has its addresses as plain numbers.
    return list(functions if image.header.kind == "ET_EXEC" else filter(may, functions))
