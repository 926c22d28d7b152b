"""Follow constants through a function, to learn the arguments of the calls that it makes.

Every reachable instruction is visited once. Nothing is executed.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from packaging_tool.base import limits

from .calls import Callee, CallGraph
from .instructions import (
    AND,
    BRANCH,
    CALL,
    CALL_SLOT,
    FORGET,
    JUMP,
    JUMP_SLOT,
    LOAD,
    LOAD_BYTE,
    OR,
    SET,
    STORE,
    STORE_BYTE,
    Operation,
)

_STACK_TOP = 1 << 60
# A value of which only some bits of the lowest byte are known: this, those bits' mask, and them.
_PARTLY_KNOWN = 1 << 100

INDIRECT = "*"

Registers = dict[str, int | None]


@dataclass
class Frame:
    """A function that is being traced."""

    arguments: list[int | None]
    symbol: str = ""  # through which it was called, if the loader decides that
    seen: list[int] = field(default_factory=list)  # constants and addresses, in order


@dataclass
class Call:
    """A call, with the arguments that are known."""

    callee: Callee
    symbol: str
    arguments: list[int | None]
    frames: list[Frame]


class Tracer:
    """Traces the functions of one file."""

    def __init__(self, graph: CallGraph, tells_indirect: bool = False) -> None:
        """If it `tells_indirect` calls, whose target is unknown, their callee is `INDIRECT`."""
        self.graph, self._tells_indirect = graph, tells_indirect
        self.symbol_at: dict[int, str] = {}  # exported data that the code reached through the GOT
        self.is_cut_short = False  # whether a limit has kept it out of a call
        self._machine = graph.machine
        self.decoded = functools.lru_cache(128)(self._decode)

    def run(self, function: int, on_call: Callable[[Call], bool]) -> tuple[Frame, list[int | None]]:
        """Trace `function`. `on_call` says whether to step in. Returns its frame and results."""
        self.memory: dict[int, int | None] = {}
        self._on_call, self._calls_left = on_call, limits.TRACED_CALLS
        frame = Frame([])
        registers = self._trace(function, {self._machine.STACK: _STACK_TOP}, [frame])
        return frame, [registers.get(name) for name in self._machine.RESULTS]

    def _decode(self, function: int) -> tuple[dict[int, int], list[Operation]]:
        positions: dict[int, int] = {}
        operations: list[Operation] = []
        for address, some in self._machine.decode(self.graph.code(function), function):
            positions[address] = len(operations)
            operations += some
        return positions, operations

    def _trace(self, function: int, registers: Registers, frames: list[Frame]) -> Registers:
        positions, operations = self.decoded(function)
        seen, memory = frames[-1].seen, self.memory
        pending, visited, result = [(0, registers)], set(), None
        while pending:
            position, registers = pending.pop()
            while position < len(operations) and position not in visited:
                visited.add(position)
                kind, register, base, number = operations[position]
                position += 1
                value = registers.get(base) if base else 0
                if value is not None:
                    value += number
                if kind in (SET, LOAD):
                    if kind == LOAD and value is not None:
                        value = memory[value] if value in memory else self._load(value)
                    registers[register] = value
                    if value and 4096 < value < _STACK_TOP >> 1:
                        seen.append(value)
                elif kind == STORE:
                    if value is not None:
                        memory[value] = registers.get(register)
                elif kind >= LOAD_BYTE:
                    self._on_a_byte(kind, register, value, registers)
                elif kind == FORGET:
                    registers[register] = None
                elif kind in (CALL, CALL_SLOT):
                    self._call(kind, value, registers, frames)
                elif kind == BRANCH:
                    if value in positions:
                        pending.append((positions[value], dict(registers)))
                elif kind == JUMP and value in positions:
                    position = positions[value]
                else:
                    if kind in (JUMP, JUMP_SLOT):
                        self._call(kind, value, registers, frames)
                    result = result or registers
                    break
        return result or {}

    def _on_a_byte(self, kind: int, register: str, value: int | None, registers: Registers) -> None:
        if kind == STORE_BYTE:
            if value is not None:
                self.memory[value] = _partly(*known_bits(registers.get(register)))
            return
        if kind == LOAD_BYTE:
            registers[register] = _partly(*known_bits(self.memory.get(value or 0)))
            return
        (mask, bits), (other_mask, other) = known_bits(registers.get(register)), known_bits(value)
        if kind == AND:
            zeros = mask & ~bits | other_mask & ~other
            registers[register] = _partly(zeros | bits & other, bits & other)
        elif kind == OR:
            registers[register] = _partly(mask & other_mask | bits | other, bits | other)
        elif value is not None and 0 <= value < 8:
            registers[register] = _partly(mask << value | (1 << value) - 1, bits << value)
        else:
            registers[register] = None

    def _load(self, address: int) -> int | None:
        if self.graph.pointers.image.offset(address) is None:
            return None
        target, symbol = self.graph.pointers.at(address)
        if symbol and symbol.is_data and target:
            self.symbol_at[symbol.address] = symbol.name
        elif symbol:
            return -address  # a function or another file's data, known by the slot that names it
        return target or None

    def _call(
        self, kind: int, value: int | None, registers: Registers, frames: list[Frame]
    ) -> None:
        target = None
        if value and (kind in (CALL_SLOT, JUMP_SLOT) or value < 0):
            target = self.graph.slot_target(abs(value))
        elif value:
            target = self.graph.target(value)
        if not target and self._tells_indirect:
            target = INDIRECT, ""
        results: Registers = {}
        if target:
            callee, symbol = target
            arguments = [_whole(registers.get(name)) for name in self._machine.ARGUMENTS]
            steps_in = self._on_call(Call(callee, symbol, arguments, frames))
            if steps_in and isinstance(callee, int) and self._may_step_in(frames):
                inner, frame = dict(registers), Frame(arguments, symbol)
                inner[self._machine.STACK] = _STACK_TOP - (len(frames) << 32)
                results = self._trace(callee, inner, [*frames, frame])
                frames[-1].seen += frame.seen[-256:]
        for name in self._machine.SCRATCH:
            registers[name] = None
        registers.update((name, results.get(name)) for name in self._machine.RESULTS)

    def _may_step_in(self, frames: list[Frame]) -> bool:
        self._calls_left -= 1
        if len(frames) <= limits.CODE_DEPTH and self._calls_left > 0:
            return True
        self.is_cut_short = True
        return False


def known_bits(value: int | None) -> tuple[int, int]:
    """Which bits of a value's lowest byte are known, and what they are."""
    if value is None:
        return 0, 0
    if value < _PARTLY_KNOWN >> 1:
        return 0xFF, value & 0xFF
    return (value >> 8 & 0xFF, value & 0xFF) if value >> 16 == _PARTLY_KNOWN >> 16 else (0, 0)


def _partly(mask: int, bits: int) -> int | None:
    return _PARTLY_KNOWN | (mask & 0xFF) << 8 | bits & mask & 0xFF if mask & 0xFF else None


def _whole(value: int | None) -> int | None:
    return None if value is None or value >= _PARTLY_KNOWN >> 1 else value


def is_on_the_stack(address: int | None) -> bool:
    return address is not None and _STACK_TOP >> 1 < address < _STACK_TOP << 1
