"""x86-64, as a `Machine`."""

import functools
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from .instructions import (
    BRANCH,
    CALL,
    CALL_SLOT,
    FORGET,
    JUMP,
    JUMP_SLOT,
    LOAD,
    SET,
    STOP,
    STORE,
    Operation,
)

ARGUMENTS: tuple[str, ...] = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
RESULTS = ("rax", "rdx")
SCRATCH: tuple[str, ...] = (*ARGUMENTS, "rax", "r10", "r11")
STACK = "rsp"

_REGISTERS = {
    **{
        f"{p}{name}": f"r{name}"
        for name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")
        for p in "re"
    },
    **{f"r{number}{suffix}": f"r{number}" for number in range(8, 16) for suffix in ("", "d")},
}
_PARTS = {
    **{part: f"r{x}x" for x in "abcd" for part in (f"{x}l", f"{x}h", f"{x}x")},
    **{f"{name}{suffix}": f"r{name}" for name in ("si", "di", "bp") for suffix in ("", "l")},
    **{f"r{number}{suffix}": f"r{number}" for number in range(8, 16) for suffix in "bw"},
}
_MEMORY = re.compile(r"(?:(\w+) ptr )?\[(r\w+)(?: ([+-]) (0x[0-9a-f]+|\d+))?\]")
_RELATIVE_CALL = re.compile(rb"\xe8(?=...[\x00-\x3f\xc0-\xff])", re.DOTALL)
# `lea` and a 64-bit `mov`, from an address relative to the next instruction.
_RELATIVE_DATA = re.compile(
    rb"\x8d(?<=[\x48\x4c].)[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=....)", re.S
)
_DISPLACEMENT = struct.Struct("<i")
_SLOT_BRANCH = re.compile(rb"\xff[\x15\x25](....)", re.DOTALL)
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)", re.DOTALL)
_WINDOW = 1 << 16
_WRITES_NOTHING = {"cmp", "test", "nop", "endbr64", "bt"}


@functools.cache
def _disassembler() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


def decode(code: bytes, address: int) -> Iterator[tuple[int, list[Operation]]]:
    for start, size, mnemonic, operands in _disassembler().disasm_lite(code, address):
        if "rip" in operands:
            yield start, _translate(mnemonic, operands, start + size)
        else:
            yield start, _translate_anywhere(mnemonic, operands)


@functools.lru_cache(maxsize=1 << 14)
def _translate_anywhere(mnemonic: str, operands: str) -> list[Operation]:
    return _translate(mnemonic, operands, 0)


def _translate(mnemonic: str, operands: str, following: int) -> list[Operation]:
    mnemonic = mnemonic.rpartition(" ")[2]  # without `bnd`, `notrack` or `rep`
    first, _, second = operands.partition(", ")
    if mnemonic == "call" or mnemonic[0] == "j":
        return [_transfer(mnemonic, first, following)]
    if mnemonic in ("ret", "ud2", "hlt", "int3"):
        return [Operation(STOP)]
    register = _REGISTERS.get(first, "")
    if mnemonic == "push":
        return [Operation(SET, STACK, STACK, -8), Operation(STORE, register, STACK)]
    if mnemonic == "pop":
        return [Operation(LOAD, register, STACK), Operation(SET, STACK, STACK, 8)]
    if mnemonic in _WRITES_NOTHING:
        return []
    if mnemonic == "mov" and (place := _memory(first, following)):
        if second[0].isdigit():
            return [Operation(SET, "value", "", int(second, 0)), Operation(STORE, "value", *place)]
        return [Operation(STORE, second if first[0] == "q" else "", *place)]
    place = _memory(second, following)
    if not register:
        if first in _PARTS:
            return [Operation(FORGET, _PARTS[first])]
        # Vector registers are not followed, but what they load is still of interest.
        return [Operation(LOAD, "vector", *place)] if place and following else []
    is_number = second.lstrip("-")[:1].isdigit() and "," not in second
    if mnemonic == "lea" and place:
        return [Operation(SET, register, *place)]
    if mnemonic in ("mov", "movabs"):
        if is_number:
            return [Operation(SET, register, "", int(second, 0))]
        if second in _REGISTERS:
            return [Operation(SET, register, _REGISTERS[second])]
        if place and second[0] == "q":
            return [Operation(LOAD, register, *place)]
    if mnemonic in ("add", "sub") and is_number:
        return [Operation(SET, register, register, int(second, 0) * (-1, 1)[mnemonic == "add"])]
    if mnemonic == "xor" and first == second:
        return [Operation(SET, register)]
    return [] if register == STACK else [Operation(FORGET, register)]


def _transfer(mnemonic: str, operand: str, following: int) -> Operation:
    if operand[:1].isdigit():
        return Operation({"call": CALL, "jmp": JUMP}.get(mnemonic, BRANCH), "", "", int(operand, 0))
    if place := _memory(operand, following):
        return Operation(CALL_SLOT if mnemonic == "call" else JUMP_SLOT, "", *place)
    return Operation(CALL if mnemonic == "call" else JUMP, "", _REGISTERS.get(operand, "unknown"))


def _memory(operand: str, following: int) -> tuple[str, int] | None:
    match = _MEMORY.fullmatch(operand)
    if not match:
        return None
    offset = int(match[3] + match[4], 0) if match[3] else 0
    return ("", following + offset) if match[2] == "rip" else (match[2], offset)


def _signed(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def _displaced(code: bytes, address: int, matches: Iterable[re.Match[bytes]]) -> set[int]:
    """The targets of the displacements that follow `matches`."""
    read, after = _DISPLACEMENT.unpack_from, address + 4
    return {after + end + read(code, end)[0] for end in map(re.Match.end, matches)}


def branch_targets(code: bytes, address: int) -> Iterable[int]:
    # Jumps are searched for as calls: a pattern that starts with one byte is much faster.
    return _displaced(code, address, _RELATIVE_CALL.finditer(code.replace(b"\xe9", b"\xe8")))


def data_addresses(code: bytes, address: int) -> Iterable[int] | None:
    return _displaced(code, address, _RELATIVE_DATA.finditer(code.replace(b"\x8b", b"\x8d")))


def called_slots(code: bytes, address: int) -> Iterable[int]:
    return {address + match.end() + _signed(match[1]) for match in _SLOT_BRANCH.finditer(code)}


def stub_slot(code: bytes, address: int) -> int | None:
    match = _STUB.match(code)
    return address + match.end() + _signed(match[1]) if match else None


def references(code: bytes, address: int, target: int) -> Iterator[int]:
    # Over 64 KiB of code, the upper half of a displacement to one target is constant.
    start = 0
    while start < len(code):
        distance = target - (address + start + 4)
        stop = start + distance % _WINDOW + 1
        upper = (distance // _WINDOW % _WINDOW).to_bytes(2, "little")
        found = code.find(upper, start + 2, stop + 3)
        while found >= 0:
            if address + found + 2 + _signed(code[found - 2 : found + 2]) == target:
                yield address + found - 2
            found = code.find(upper, found + 1, stop + 3)
        start = stop
