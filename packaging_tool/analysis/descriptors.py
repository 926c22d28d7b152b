"""The names that a serialised `FileDescriptorProto` defines."""

from collections.abc import Iterator

_NAME, _PACKAGE = 1, 2
_DEFINITIONS = (4, 5, 6)  # messages, enums and services
_NUMBER, _BYTES = 0, 2


def defined_names(descriptor: bytes) -> list[str]:
    """Only the outermost: a nested name can clash only if its parent does."""
    fields = list(_fields(memoryview(descriptor)))
    package = next((bytes(value) + b"." for number, value in fields if number == _PACKAGE), b"")
    names = (
        next((bytes(inner) for kind, inner in _fields(value) if kind == _NAME), b"")
        for number, value in fields
        if number in _DEFINITIONS
    )
    return [(package + name).decode(errors="replace") for name in names if name]


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The fields that hold bytes. It stops at anything that a descriptor would not have."""
    position = 0
    while position < len(data):
        tag, position = _number(data, position)
        if tag & 7 not in (_NUMBER, _BYTES):
            return
        size, position = _number(data, position)
        if tag & 7 == _BYTES:
            yield tag >> 3, data[position : position + size]
            position += size


def _number(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for length, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return value, position + length + 1
    return value, len(data)
