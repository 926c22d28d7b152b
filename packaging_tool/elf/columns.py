"""Whole columns of a table at once, with a byte for each row."""

import re
from collections.abc import Callable, Iterable


def selector(test: Callable[[int], bool]) -> bytes:
    return bytes(map(test, range(256)))


def mask(column: bytes, selected: bytes) -> int:
    """A column of flags as one integer, so that whole columns combine with & and |."""
    return int.from_bytes(column.translate(selected))


def flags_of_rows(rows: Iterable[int], count: int, most: int) -> bytearray:
    """A byte for each of `count` rows; or for up to `most`, if `rows` go past those."""
    flags = bytearray(min(count, most + 1))
    for row in rows:
        try:
            flags[row] = 1
        except IndexError:
            flags += bytes(max(min(row, most) + 1 - len(flags), 0))
            flags[-1] = 1
    return flags


def rows_with(column: bytes, value: int) -> list[int]:
    byte = re.escape(bytes([value]))
    rows: list[int] = []
    for run in re.finditer(byte + byte + b"*", column):  # a literal start is searched for faster
        rows += range(*run.span())
    return rows
