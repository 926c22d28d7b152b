"""x86-64, as a `Machine`."""

import functools
import re
import struct
from collections.abc import Container, Iterable, Iterator
from typing import Any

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
    SHIFT,
    STOP,
    STORE,
    STORE_BYTE,
    Operation,
    lanes,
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
_RETPOLINE_STUB = re.compile(rb"\x4c\x8b\x1d(....)(?=[\xe8\xe9])", re.DOTALL)  # lld's
_LOW_BYTES = {part: whole for part, whole in _PARTS.items() if not part.endswith("h")} | _REGISTERS
_VECTOR = re.compile(r"([xy])mm(\d+)")
_VECTOR_MOVES = ("movup", "movap", "movdq")
_RETPOLINE_LOOP = b"\xf3\x90\x0f\xae\xe8\xeb\xf9"
_WIDE_CONSTANT = re.compile(rb"[\x48\x49][\xb8-\xbf]")  # `movabs`
_JUMP = re.compile(rb"(?:\xe9|\x0f[\x80-\x8f])\Z")
_WINDOW = 1 << 16
_WRITES_NOTHING = {"cmp", "nop", "endbr64", "bt"}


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
    if "mm" in operands:
        return _vector(mnemonic.removeprefix("v"), operands.split(", "), following)
    if mnemonic in ("and", "or", "test", "shl", "shr") and register != STACK:
        return _bitwise(mnemonic, first, second, following)
    if mnemonic == "mov" and (place := _memory(first, following)):
        if second[0].isdigit():
            return [Operation(SET, "value", "", int(second, 0)), Operation(STORE, "value", *place)]
        if first[0] == "q":
            return [Operation(STORE, second, *place)]
        return [Operation(STORE_BYTE, _LOW_BYTES.get(second, ""), *place)]
    place = _memory(second, following)
    if mnemonic in ("mov", "movzx") and first in _LOW_BYTES:
        if place and second[0] != "q":
            return [Operation(LOAD_BYTE, _LOW_BYTES[first], *place)]
        if second in _LOW_BYTES and second not in _REGISTERS:
            whole = _LOW_BYTES[first]
            return [Operation(SET, whole, _LOW_BYTES[second]), Operation(AND, whole, "", 0xFF)]
    if not register:
        return [Operation(FORGET, _PARTS[first])] if first in _PARTS else []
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
        amount = int(second, 0)
        return [Operation(SET, register, register, amount if mnemonic == "add" else -amount)]
    if mnemonic == "xor" and first == second:
        return [Operation(SET, register)]
    return [] if register == STACK else [Operation(FORGET, register)]


def _bitwise(mnemonic: str, first: str, second: str, following: int) -> list[Operation]:
    place, before, after = _memory(first, following), [], []
    register = _LOW_BYTES.get(first, "")
    if place:
        register, before = "value", [Operation(LOAD_BYTE, "value", *place)]
        after = [] if mnemonic == "test" else [Operation(STORE_BYTE, "value", *place)]
    elif not register:
        return [Operation(FORGET, _PARTS[first])] if first in _PARTS and mnemonic != "test" else []
    elif mnemonic == "test":
        register, before = "value", [Operation(SET, "value", register)]
    is_number = second.lstrip("-")[:1].isdigit()
    base, number = ("", int(second, 0)) if is_number else (_LOW_BYTES.get(second, "unknown"), 0)
    if mnemonic.startswith("sh"):
        kind, number = SHIFT, number if mnemonic == "shl" else -number
    else:
        kind = OR if mnemonic == "or" else AND
    return [*before, Operation(kind, register, base, number), *after]


def _vector(mnemonic: str, operands: list[str], following: int) -> list[Operation]:
    """The moves by which compilers fill a record two or four words at a time."""
    target, *sources = operands

    def words(operand: str) -> list[tuple[int, str, int]]:
        """How to read each 64 bits of an operand."""
        if match := _VECTOR.fullmatch(operand):
            return [(SET, lane, 0) for lane in lanes(f"v{match[2]}", 2 if match[1] == "x" else 4)]
        if place := _memory(operand, following):
            count = {"x": 2, "y": 4}.get(operand[0], 1)
            return [(LOAD, place[0], place[1] + 8 * lane) for lane in range(count)]
        return [(SET, _REGISTERS.get(operand, "unknown"), 0)]

    zero, unknown = (SET, "", 0), (SET, "unknown", 0)
    has_position = bool(sources) and sources[-1].isdigit()
    position = int(sources.pop()) if has_position else 0
    left, right = ([target, *sources] * 2)[-2:] if sources else (target, target)
    if mnemonic.startswith(_VECTOR_MOVES):
        values = words(right)
    elif mnemonic == "movq":
        values = [words(right)[0], zero]
    elif mnemonic == "movhps" and "[" in target:
        values = words(right)[1:]
    elif mnemonic in ("punpcklqdq", "movlhps", "movhps") or (mnemonic, position) == ("pinsrq", 1):
        values = [words(left)[0], words(right)[0]]
    elif mnemonic in ("inserti128", "insertf128") and position == 1:
        values = [*words(left)[:2], *words(right)[:2]]
    elif mnemonic in ("pxor", "xorps") and left == right:
        values = [zero] * 4
    elif mnemonic.startswith(("ucomi", "comi", "ptest")):
        return []
    else:
        values = [unknown] * 4
    count = min(len(values), len(words(target))) if "[" in target or "mm" not in target else 4
    read = [
        Operation(kind, f"word{n}", base, number) for n, (kind, base, number) in enumerate(values)
    ]
    places = words(target)
    if "ymm" not in target and (match := _VECTOR.fullmatch(target)):
        places = words(f"ymm{match[2]}")
        read += [Operation(SET, f"word{n}") for n in range(len(values), 4)]
    written = [
        Operation(STORE, f"word{n}", base, number)
        if kind == LOAD
        else Operation(SET, base, f"word{n}")
        for n, (kind, base, number) in enumerate(places[:count])
        if base != "unknown"
    ]
    return read + written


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
    match = _STUB.match(code) or _RETPOLINE_STUB.match(code)
    return address + match.end() + _signed(match[1]) if match else None


def references(code: bytes, address: int, target: int) -> Iterator[int]:
    return _near(code, address, target, range(target, target + 1))


def uses_of_data(code: bytes, address: int, targets: Container[int]) -> Iterator[int]:
    for end in map(re.Match.end, _RELATIVE_DATA.finditer(code)):
        if address + end + 4 + _DISPLACEMENT.unpack_from(code, end)[0] in targets:
            yield address + end


def has_call(code: bytes, address: int, target: int) -> bool:
    return any(code[place - address - 1] == 0xE8 for place in references(code, address, target))


def jumps_into(code: bytes, address: int, targets: range) -> Iterable[int]:
    places = {at for end in (targets[0], targets[-1]) for at in _near(code, address, end, targets)}
    return [at for at in places if _JUMP.search(code[max(at - address - 2, 0) : at - address])]


def hides_its_calls(code: bytes) -> bool:
    if _RETPOLINE_LOOP in code:
        return True
    # In the large code model, a function takes its own address and adds 64-bit constants to it.
    if not _WIDE_CONSTANT.search(code):
        return False
    for match in _RELATIVE_DATA.finditer(code):
        (displacement,) = _DISPLACEMENT.unpack_from(code, match.end())
        if 0 <= match.end() + 4 + displacement < match.start():
            return True
    return False


def _near(code: bytes, address: int, target: int, wanted: range) -> Iterator[int]:
    """The displacements that lead into `wanted`, and have the upper half of one to `target`."""
    start = 0
    while start < len(code):
        distance = target - (address + start + 4)
        # Over 64 KiB of code, the upper half of a displacement to one target is constant. Close to
        # the target that half is all zeros or ones, as much else is, so a third byte is added.
        low = 1 if len(wanted) == 1 and -_WINDOW <= distance < _WINDOW else 2
        window = 1 << 8 * low
        stop = start + distance % window + 1
        upper = (distance & 0xFFFFFFFF).to_bytes(4, "little")[low:]
        found = code.find(upper, start + low, stop + 3)
        while found >= 0:
            place = found - low
            if address + place + 4 + _DISPLACEMENT.unpack_from(code, place)[0] in wanted:
                yield address + place
            found = code.find(upper, found + 1, stop + 3)
        start = stop
