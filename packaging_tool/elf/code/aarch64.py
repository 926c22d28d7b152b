"""Little-endian AArch64, as a `Machine`."""

import functools
import re
import struct
from collections.abc import Container, Iterable, Iterator
from typing import Any

from .instructions import (
    AND,
    BRANCH,
    CALL,
    FORGET,
    JUMP,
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

ARGUMENTS: tuple[str, ...] = tuple(f"x{number}" for number in range(8))
RESULTS = ("x0", "x1")
SCRATCH: tuple[str, ...] = tuple(f"x{number}" for number in range(18))
STACK = "sp"

_MEMORY = re.compile(r"(.*), \[(\w+)(?:, #(-?\w+))?\](!|, #-?\w+)?")
_TRANSFER = re.compile(r"(ld|st)(u?r[bh]?|p)")
_VECTOR = re.compile(r"[qdv](\d+)(?:\.(\w+)(?:\[(\d)\])?)?")
_CONDITIONAL = ("b.", "cbz", "cbnz", "tbz", "tbnz")
_WRITES_NOTHING = ("cmp", "cmn", "tst", "ccm", "st", "nop", "bti", "pac", "aut", "dmb", "prfm")
_BTI = 0xD503245F


@functools.cache
def _disassembler() -> Any:
    import capstone

    disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    disassembler.skipdata = True
    return disassembler


def decode(code: bytes, address: int) -> Iterator[tuple[int, list[Operation]]]:
    for start, _, mnemonic, operands in _disassembler().disasm_lite(code, address):
        yield start, _translate(mnemonic, operands)


def _register(name: str) -> str:
    return {"fp": "x29", "lr": "x30"}.get(name) or (f"x{name[1:]}" if name[:1] == "w" else name)


def _value(operand: str) -> tuple[str, int]:
    if operand.endswith("zr"):
        return "", 0
    return ("", int(operand[1:], 0)) if operand[:1] == "#" else (_register(operand), 0)


@functools.lru_cache(maxsize=1 << 14)
def _translate(mnemonic: str, operands: str) -> list[Operation]:
    parts = operands.split(", ")
    if mnemonic in ("bl", "blr", "b", "br"):
        return [Operation(CALL if mnemonic.startswith("bl") else JUMP, "", *_value(parts[0]))]
    if mnemonic in ("tbz", "tbnz", "tst") and parts[1][0] == "#":
        number = _value(parts[1])[1]
        tested = Operation(AND, "value", "", number if mnemonic == "tst" else 1 << number)
        branch = [Operation(BRANCH, "", *_value(parts[2]))] if mnemonic != "tst" else []
        return [Operation(SET, "value", _register(parts[0])), tested, *branch]
    if mnemonic.startswith(_CONDITIONAL):
        return [Operation(BRANCH, "", *_value(parts[-1]))]
    if mnemonic.startswith("ret") or mnemonic in ("brk", "udf", ".byte"):
        return [Operation(STOP)]
    if _TRANSFER.fullmatch(mnemonic) and (match := _MEMORY.fullmatch(operands)):
        return _access(LOAD if mnemonic[0] == "l" else STORE, *match.groups())
    if vector := _VECTOR.fullmatch(parts[0]):
        return _vector(mnemonic, vector, parts[-1]) if not mnemonic.startswith("st") else []
    register = _register(parts[0])
    if mnemonic in ("and", "orr", "lsl") and len(parts) == 3 and register != STACK:
        kind = {"and": AND, "orr": OR, "lsl": SHIFT}[mnemonic]
        first, second = Operation(SET, "value", *_value(parts[1])), _value(parts[2])
        return [first, Operation(kind, "value", *second), Operation(SET, register, "value")]
    if mnemonic in ("mov", "adr", "adrp") and "." not in operands:
        return [Operation(SET, register, *_value(parts[1]))]
    if mnemonic in ("add", "sub") and parts[2][0] == "#":
        amount = _value(parts[2])[1] << (12 if len(parts) > 3 else 0)
        return [
            Operation(SET, register, _register(parts[1]), amount if mnemonic == "add" else -amount)
        ]
    if mnemonic.startswith(_WRITES_NOTHING) or register == STACK:
        return []
    return [Operation(FORGET, register)]


def _access(kind: int, registers: str, base: str, offset: str, after: str) -> list[Operation]:
    base, number = _register(base), int(offset or "0", 0)
    operations = [Operation(SET, "address", base, number)]
    if after:
        operations.append(Operation(SET, base, base, number if after == "!" else int(after[3:], 0)))
    offset_in_pair = 0
    for name in registers.split(", "):
        vector = _VECTOR.fullmatch(name)
        words = lanes(f"v{vector[1]}", 2 if name[0] == "q" else 1) if vector else [_register(name)]
        if name.endswith("zr"):
            operations.append(Operation(SET, "xzr"))
        if name[0] == "w":
            narrow = LOAD_BYTE if kind == LOAD else STORE_BYTE
            operations.append(Operation(narrow, words[0], "address", offset_in_pair))
            offset_in_pair += 4
            continue
        for word in words:
            operations.append(Operation(kind, word, "address", offset_in_pair))
            offset_in_pair += 8
    return operations


def _vector(mnemonic: str, target: re.Match[str], source: str) -> list[Operation]:
    """The moves by which compilers fill a record two words at a time."""
    words, other = lanes(f"v{target[1]}", 2), _VECTOR.fullmatch(source)
    values = lanes(f"v{other[1]}", 2)[int(other[3] or 0) :] if other else [source]
    if mnemonic == "movi" and source.strip("#0x") == "":
        return [Operation(SET, word) for word in words]
    if mnemonic in ("fmov", "mov", "ins") and target[2] in (None, "d") and source[0] in "xdv":
        return [Operation(SET, words[int(target[3] or 0)], values[0])]
    if mnemonic == "mov" and other:
        return [Operation(SET, word, value) for word, value in zip(words, values, strict=False)]
    return [Operation(FORGET, word) for word in words]


def _words(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    count = len(code) // 4
    words = struct.unpack_from(f"<{count}I", code)
    return zip(range(address, address + 4 * count, 4), words, strict=True)


def _extend(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


def _branch(place: int, word: int) -> int | None:
    return place + 4 * _extend(word & 0x3FFFFFF, 26) if word & 0x7C000000 == 0x14000000 else None


def _page(place: int, word: int) -> int | None:
    if word & 0x9F000000 != 0x90000000:
        return None
    return (place & ~0xFFF) + (_extend((word >> 3 & 0x1FFFFC) | (word >> 29 & 3), 21) << 12)


def branch_targets(code: bytes, address: int) -> Iterable[int]:
    return set(filter(None, (_branch(*pair) for pair in _words(code, address))))


def called_slots(code: bytes, address: int) -> Iterator[int]:
    pages: dict[int, int] = {}
    for place, word in _words(code, address):
        if (page := _page(place, word)) is not None:
            pages[word & 31] = page
        elif word & 0xFFC00000 == 0xF9400000 and (word >> 5 & 31) in pages:  # ldr
            yield pages[word >> 5 & 31] + 8 * (word >> 10 & 0xFFF)


def data_addresses(code: bytes, address: int) -> Iterable[int] | None:
    return None  # each is put together in a register, by instructions that may lie far apart


def stub_slot(code: bytes, address: int) -> int | None:
    if code[:4] == _BTI.to_bytes(4, "little"):
        code, address = code[4:], address + 4
    is_stub = len(code) >= 8 and code[0] & 31 == 16 and code[4] & 31 == 17  # x16, then x17
    return next(called_slots(code[:8], address), None) if is_stub else None


def references(code: bytes, address: int, target: int) -> Iterator[int]:
    # Of the target's offset in its page: an `add`, or a load from it.
    uses = (0x91000000 >> 10 | target & 0xFFF, 0xF9400000 >> 10 | (target & 0xFFF) >> 3)
    holders: set[int] = set()  # registers that hold the target's page
    for place, word in _words(code, address):
        if (page := _page(place, word)) is not None:
            if page == target & ~0xFFF:
                holders.add(word & 31)
            else:
                holders.discard(word & 31)
        elif _branch(place, word) == target or (word >> 10 in uses and (word >> 5 & 31) in holders):
            yield place


def uses_of_data(code: bytes, address: int, targets: Container[int]) -> Iterator[int]:
    pages: dict[int, int] = {}  # by the register that holds each
    for place, word in _words(code, address):
        if (page := _page(place, word)) is not None:
            pages[word & 31] = page
            continue
        adds_an_offset = word >> 22 == 0x91000000 >> 22
        if adds_an_offset and pages.get(word >> 5 & 31, 0) + (word >> 10 & 0xFFF) in targets:
            yield place


def has_call(code: bytes, address: int, target: int) -> bool:
    return any(word >> 31 and _branch(at, word) == target for at, word in _words(code, address))


def jumps_into(code: bytes, address: int, targets: range) -> Iterable[int]:
    return [at for at, word in _words(code, address) if (_branch(at, word) or 0) in targets]


def hides_its_calls(code: bytes) -> bool:
    return False  # neither compiler has such a mode for position-independent code
