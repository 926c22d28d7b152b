"""The few operations that matter for following constants, on any machine."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

# `register` is written, or stored. `base` and `number` form a value, an address or a target.
SET, LOAD, STORE, FORGET, CALL, CALL_SLOT, JUMP, JUMP_SLOT, BRANCH, STOP = range(10)


class Operation(NamedTuple):
    kind: int
    register: str = ""
    base: str = ""
    number: int = 0


class Machine(Protocol):
    ARGUMENTS: tuple[str, ...]
    RESULTS: tuple[str, str]
    SCRATCH: tuple[str, ...]
    STACK: str

    def decode(self, code: bytes, address: int) -> Iterator[tuple[int, list[Operation]]]: ...

    def branch_targets(self, code: bytes, address: int) -> Iterable[int]:
        """Candidates for what the code calls, found without disassembling it."""

    def called_slots(self, code: bytes, address: int) -> Iterable[int]:
        """Candidates for the GOT slots that the code calls through."""

    def data_addresses(self, code: bytes, address: int) -> Iterable[int] | None:
        """Candidates for the data that relocatable code uses; None if that takes tracing."""

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """The GOT slot that the code jumps through, if it is a PLT entry."""

    def references(self, code: bytes, address: int, target: int) -> Iterable[int]:
        """The places in the code that call `target` or take its address."""
