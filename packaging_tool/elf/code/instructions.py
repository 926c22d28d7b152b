"""The few operations that matter for following constants, on any machine."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple, Protocol

# `register` is written, or stored. `base` and `number` form a value, an address or a target.
SET, LOAD, STORE, FORGET, CALL, CALL_SLOT, JUMP, JUMP_SLOT, BRANCH, STOP = range(10)
# Of a value's lowest byte, for flags. `register` is combined with `base` or with `number`.
LOAD_BYTE, STORE_BYTE, AND, OR, SHIFT = range(10, 15)


class Operation(NamedTuple):
    """One step of an instruction."""

    kind: int
    register: str = ""
    base: str = ""
    number: int = 0


class Machine(Protocol):
    """What is particular to one instruction set."""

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

    def uses_of_data(self, code: bytes, address: int, targets: Container[int]) -> Iterable[int]:
        """The places in the code that take the address of any of `targets`."""

    def has_call(self, code: bytes, address: int, target: int) -> bool:
        """Whether the code calls `target`, and does not merely jump to it."""

    def jumps_into(self, code: bytes, address: int, targets: range) -> Iterable[int]:
        """The places in the code that branch to one of `targets`, as into a `.cold` part."""

    def hides_its_calls(self, code: bytes) -> bool:
        """Whether the code computes where it calls, as the large code model and retpolines do."""


def lanes(register: str, count: int) -> list[str]:
    """A vector register is followed as several of 64 bits."""
    return [f"{register}.{lane}" for lane in range(count)]
