"""Who calls whom within a file, found without symbols and without disassembling."""

import functools
import itertools
import re
from collections.abc import Callable, Container, Iterable, Iterator

from packaging_tool.base import limits
from packaging_tool.elf.file import ElfFile
from packaging_tool.elf.pointers import Pointers

from . import aarch64, x86_64
from .instructions import Machine

_MACHINES: dict[tuple[str, int, str], Machine] = {
    ("EM_X86_64", 64, "<"): x86_64,
    ("EM_AARCH64", 64, "<"): aarch64,
}
_LONGEST_FUNCTION = 4 << 20
_UNKNOWN_FUNCTION = 8 << 10  # assumed length where there is no unwind table
_CHUNK = 1 << 22

# A function's address, or its name if the file imports it.
Callee = int | str


def can_read_code(elf: ElfFile) -> bool:
    return elf.contents is not None and elf.abi in _MACHINES


class CallGraph:
    """The calls between one file's functions."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.machine = _MACHINES[elf.abi]
        self.pointers = Pointers(elf)
        self._contents = elf.mapped
        self._image = elf.mapped.image
        self.is_cut_short = False  # whether `callers_below` has left code unread
        self.target = functools.cache(self._target)
        self.slot_target = functools.cache(self._slot_target)

    @functools.cached_property
    def initialisers(self) -> list[int]:
        places = self._contents.dynamic.addresses("DT_INIT_ARRAY", "DT_INIT_ARRAYSZ")
        addresses = (self.pointers.at(place).address for place in places[: self._image.size : 8])
        return list(filter(self._image.is_code, addresses))

    def code(self, function: int) -> bytes:
        around = self.pointers.function_around(function)
        known = around.start == function and around.stop < 1 << 63
        longest = _LONGEST_FUNCTION if known else _UNKNOWN_FUNCTION
        return self._image.peek(function, min(around.stop - function, longest))

    def _target(self, address: int) -> tuple[Callee, str] | None:
        """What a call to `address` runs, and the symbol by which it does if it is a PLT entry."""
        if not self._image.is_code(address):
            return None  # most candidates are bytes that only look like calls
        is_function = self._lacks_unwind_tables or self.pointers.is_function(address)
        if is_function or not address % 8:  # PLT entries are aligned
            slot = self.machine.stub_slot(self._image.peek(address, 20), address)
            if slot is not None:
                return self.slot_target(slot)
        return (address, "") if is_function else None

    def _slot_target(self, slot: int) -> tuple[Callee, str] | None:
        symbol = self.pointers.at(slot).symbol if self._image.offset(slot) else None
        if not symbol or symbol.is_data:
            return None
        return symbol.address if symbol.defined else symbol.name, symbol.name

    @functools.cached_property
    def _lacks_unwind_tables(self) -> bool:
        # The C runtime's own initialiser never has an entry.
        return sum(not self.pointers.is_function(start) for start in self.initialisers) > 1

    def calls(self, function: int) -> Iterator[tuple[Callee, str]]:
        return self._calls(self.code(function), function)

    def _calls(self, code: bytes, function: int) -> Iterator[tuple[Callee, str]]:
        direct = map(self.target, self.machine.branch_targets(code, function))
        through_slots = map(self.slot_target, self.machine.called_slots(code, function))
        return filter(None, itertools.chain(direct, through_slots))

    def callers_below(self, roots: Iterable[int]) -> dict[Callee, list[int]]:
        """The callers of all that `roots` reach, nearest and shortest functions first."""
        level = sorted(set(roots))
        callers: dict[Callee, list[int]] = {root: [] for root in level}
        budget = limits.CODE_BYTES
        for depth in range(limits.CODE_DEPTH):
            following = []
            level.sort(key=lambda start: self.pointers.function_around(start).stop - start)
            for function in level:
                code = self.code(function)
                budget -= len(code) if depth else 0
                if budget < 0:
                    self.is_cut_short = True
                    return callers
                for callee, _ in self._calls(code, function):
                    if callee in callers:
                        callers[callee].append(function)
                        continue
                    callers[callee] = [function]
                    if isinstance(callee, int):
                        following.append(callee)
            level = following
        self.is_cut_short |= bool(level)
        return callers

    def symbols_called(self, function: int) -> set[str]:
        """The symbols that a function calls, itself or through the file's unnamed helpers."""
        names, pending, seen = set(), [function], {function}
        while pending:
            current = pending.pop()
            for callee, name in self.calls(current):
                if name:
                    names.add(name)
                elif isinstance(callee, int) and callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
        return names

    def users(self, target: int) -> set[int]:
        """The functions that call `target` or take its address. Reads all of the code."""
        places = self._search(lambda code, address: self.machine.references(code, address, target))
        return {self.pointers.function_around(place).start for place in places} - {target, 0}

    def users_of_data(self, targets: Container[int]) -> set[int]:
        """The functions that take the address of any of `targets`. Reads the code once."""
        places = self._search(lambda code, at: self.machine.uses_of_data(code, at, targets))
        return {self.pointers.function_around(place).start for place in places} - {0}

    def containing(self, data: bytes) -> set[int]:
        """The functions whose code has these bytes."""
        pattern = re.compile(re.escape(data))
        places = self._search(lambda code, at: (at + hit.start() for hit in pattern.finditer(code)))
        return {self.pointers.function_around(place).start for place in places} - {0}

    def _search(self, find: Callable[[bytes, int], Iterable[int]]) -> Iterator[int]:
        for segment in (segment for segment in self._image.loaded if segment.executable):
            for start in range(0, segment.file_size, _CHUNK):
                size = min(_CHUNK + 8, segment.file_size - start)
                yield from find(
                    self._image.peek(segment.address + start, size), segment.address + start
                )

    def callers(self, callee: Callee, name: str = "") -> set[int]:
        """Like `users`, but also those that call it by `name`, through the PLT or the GOT."""
        symbols = self.elf.symbols
        found = self.users(callee) if isinstance(callee, int) else set()
        indexes = symbols.reference_indexes([name]) if symbols.refers_to(name) else []
        for slot in (at for index in indexes for at in self._contents.relocations.places_of(index)):
            for place in self._search(functools.partial(self._references, slot)):
                starts = range(place - place % 8, place - 24, -8)
                stub = next((address for address in starts if self._is_stub(address, slot)), None)
                found |= self.users(stub) if stub else {self.pointers.function_around(place).start}
        return found - {0}

    def _references(self, target: int, code: bytes, address: int) -> Iterable[int]:
        return self.machine.references(code, address, target)

    def _is_stub(self, address: int, slot: int) -> bool:
        return self.machine.stub_slot(self._image.peek(address, 20), address) == slot

    def is_called(self, function: int, users: Iterable[int]) -> bool:
        """As opposed to only jumped to."""
        return any(self.machine.has_call(self.code(user), user, function) for user in users)

    def hot_parts(self, function: int) -> set[int]:
        """The functions that jump into this one, as into their own `.cold` part."""
        inside = range(function, function + len(self.code(function)))
        places = self._search(lambda code, address: self.machine.jumps_into(code, address, inside))
        return {self.pointers.function_around(place).start for place in places} - {function, 0}

    def is_stored(self, function: int) -> bool:
        """Whether the function's address stands in data, as in a vtable or a method table."""
        return any(function.to_bytes(8, "little") in table for table in self._pointer_tables)

    @functools.cached_property
    def _pointer_tables(self) -> list[bytes]:
        data = [self._image.peek(s.address, s.file_size) for s in self._image.loaded if s.writable]
        return [self._contents.dynamic.table("DT_RELA", "DT_RELASZ"), *data]

    def calls_through_a_variable(self, function: int) -> bool:
        slots = self.machine.called_slots(self.code(function), function)
        return any(self._image.is_mutable(slot) and not self.slot_target(slot) for slot in slots)
