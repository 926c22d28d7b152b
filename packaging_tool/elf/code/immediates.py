"""Short strings that a compiler has turned into the operands of the code that builds them."""

import re

from packaging_tool.elf.file import ElfFile

from .calls import CallGraph
from .instructions import LOAD, SET

_WORD, _VECTOR = 8, 16
_SHORTEST = 4  # any large file has a shorter text among its operands by chance


def builds_text(elf: ElfFile, text: bytes) -> bool | None:
    """Whether one function has all the pieces of the text. None if that cannot be told."""
    if elf.abi[0] != "EM_X86_64":
        # Compilers for other machines copy all but the shortest texts from a string.
        return None if len(text) <= _WORD else False
    if len(text) < _SHORTEST:
        return None
    graph = CallGraph(elf)
    functions = graph.containing(text[:_WORD] if len(text) >= _WORD else text[:_SHORTEST])
    if len(text) >= _VECTOR:
        head = re.escape(text[:_VECTOR])
        for start, chunk in elf.mapped.constants():
            for match in re.finditer(head, chunk):
                if not (start + match.start()) % _VECTOR:
                    functions |= graph.users(start + match.start())
    return any(_is_made_of(text, _constants(graph, function)) for function in functions)


def _constants(graph: CallGraph, function: int) -> set[bytes]:
    found = set()
    for _, operations in graph.machine.decode(graph.code(function), function):
        for kind, _, base, number in operations:
            if kind == SET and not base:
                found.add((number % 2**64).to_bytes(_WORD, "little").rstrip(b"\0"))
            elif kind == LOAD and not base:
                found.add(graph.pointers.image.peek(number, _WORD).rstrip(b"\0"))
    return found


def _is_made_of(text: bytes, pieces: set[bytes]) -> bool:
    """Pieces may overlap. Only the last byte is ever stored alone."""
    covered = 0
    for start in range(len(text)):
        fitting = (piece for piece in pieces if piece and text.startswith(piece, start))
        for piece in fitting:
            if start <= covered and (len(piece) > 1 or start == len(text) - 1):
                covered = max(covered, start + len(piece))
    return covered == len(text)
