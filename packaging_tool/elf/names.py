"""The names of a symbol table, which meet other names through the file's GNU hash table.

Making strings of a large library's half a million names takes longer than inflating it, and
nearly all of them meet no other file's. So only those whose hashes match are ever read.
"""

import functools
import operator
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat
from typing import Protocol

_BULK_RATIO = 4  # of the sizes of two tables
_DIGITS = 2000  # below the limit on what `int` converts


@functools.lru_cache(maxsize=1 << 17)
def gnu_hash(name: str) -> int:
    """`h * 33 + byte` over all bytes: the name, read as a number in base 33."""
    value, digits = 5381, name.encode().hex()
    for start in range(0, len(digits), _DIGITS):
        part = digits[start : start + _DIGITS]
        value *= pow(33, len(part) // 2, 1 << 32)
        value += 16 * int(part[::2], 33) + int(part[1::2], 33)
    return value & 0xFFFFFFFF


@dataclass(eq=False)
class HashTable:
    """A file's `DT_GNU_HASH`."""

    first: int  # the index of the first symbol that the table covers
    buckets: Sequence[int]
    chain: Sequence[int]  # each symbol's hash, with the lowest bit set at a bucket's end
    bloom: Sequence[int]  # words, in one of which each hash sets two bits
    word_bits: int
    shift: int

    def likely(self, codes: Iterable[int]) -> list[int]:
        """Those that pass the Bloom filter, whatever their lowest bit."""
        bloom, words, bits, shift = self.bloom, len(self.bloom), self.word_bits, self.shift
        either = bits - 2
        return [
            code
            for code in codes
            if (word := bloom[code // bits % words]) >> (code & either) & 3
            and (word >> (code >> shift) % bits & 1 or not shift)
        ]

    def candidates(self, codes: Iterable[int]) -> Iterator[int]:
        """The indexes of the symbols with these hashes."""
        buckets, chain, first = self.buckets, self.chain, self.first
        for code in codes:
            start = buckets[code % len(buckets)] - first
            if start < 0:
                continue
            for position in range(start, len(chain)):
                entry = chain[position]
                if entry ^ code < 2:
                    yield position + first
                if entry & 1:
                    break

    @functools.lru_cache(maxsize=8)  # noqa: B019 - bounded, and each pair is asked about twice
    def also_in(self, other: "HashTable") -> list[int]:
        """The indexes of the symbols whose hashes `other` has."""
        if len(other.chain) > len(self.chain):
            codes = [other.chain[index - other.first] for index in other.also_in(self)]
        else:
            codes = self.likely(other.chain)
        if len(codes) * _BULK_RATIO > len(self.chain):
            # One pass over the table is quicker than a look-up for each of so many.
            wanted = set(map(operator.or_, codes, repeat(1)))
            found = map(wanted.__contains__, map(operator.or_, self.chain, repeat(1)))
            return list(compress(count(self.first), found))
        # A chain does not store the lowest bit, so either bucket may be the right one.
        return sorted(self.candidates({*codes, *(code ^ 1 for code in codes)}))


class Names(Mapping[str, int]):
    """Symbols' names, each with its index in the symbol table."""

    is_read: bool  # if not, going through all of the names is slow
    table: HashTable | None

    @abstractmethod
    def matching(self, pattern: str) -> list[str]:
        """The names that start as the verbose regular expression says."""

    def indexes(self, names: Collection[str]) -> list[int]:
        return list(map(self.__getitem__, names))


class ReadNames(dict[str, int], Names):
    """Names that were all read."""

    is_read = True

    def __init__(self, names: Mapping[str, int], table: HashTable | None = None) -> None:
        super().__init__(names)
        self.table = table if table and table.chain else None

    def matching(self, pattern: str) -> list[str]:
        # Not `filter`: one long call would keep the interpreter lock from inflating threads.
        match = re.compile(pattern, re.VERBOSE).match
        return [name for name in self if match(name)]


class NameRows(Protocol):
    """The names of a symbol table, still in the file."""

    def by_name(self, indexes: Sequence[int]) -> dict[str, int]:
        """Reads them."""

    def matching(self, pattern: str) -> Iterable[int]:
        """The indexes of those that start as `pattern` says."""


class HashedNames(Names):
    """Names and their indexes, read on demand, for the symbols whose byte in `flags` is set."""

    is_read = False
    table: HashTable

    def __init__(self, table: HashTable, rows: NameRows, flags: bytes) -> None:
        self.table = table
        self._rows, self._flags = rows, flags
        self._known: dict[str, int] = {}
        self._is_complete = False

    def _learn(self, indexes: Iterable[int]) -> dict[str, int]:
        found = self._rows.by_name(list(filter(self._flags.__getitem__, indexes)))
        self._known |= found
        return found

    def find(self, name: str) -> int | None:
        if name not in self._known and not self._is_complete:
            self.among((name,))
        return self._known.get(name)

    def among(self, names: Collection[str]) -> set[str]:
        table = self.table
        if isinstance(names, HashedNames):
            theirs = names._met_by(table)
            return common(self._met_by(names.table), theirs)
        if self._is_complete:
            return common(self._known, names)
        if isinstance(names, ReadNames) and names.table:
            return common(self._met_by(names.table), names)
        unknown = set(names).difference(self._known)
        if len(unknown) * _BULK_RATIO > len(table.chain):
            return common(self._all(), names)
        self._learn(table.candidates(table.likely(map(gnu_hash, unknown))))
        return common(self._known, names)

    def matching(self, pattern: str) -> list[str]:
        return list(self._learn(self._rows.matching(pattern)))

    def indexes(self, names: Collection[str]) -> list[int]:
        try:
            return list(map(self._known.__getitem__, names))
        except KeyError:
            self.among(names)
            return list(map(self._known.__getitem__, names))

    def _met_by(self, other: HashTable) -> dict[str, int]:
        """The names whose hashes another table has."""
        return self._all() if other is self.table else self._learn(self.table.also_in(other))

    def _all(self) -> dict[str, int]:
        if not self._is_complete:
            self._learn(range(self.table.first, self.table.first + len(self.table.chain)))
            self._is_complete = True
        return self._known

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.find(name) is not None

    def __getitem__(self, name: str) -> int:
        if (index := self._known.get(name) or self.find(name)) is None:
            raise KeyError(name)
        return index

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


def common(first: Collection[str], other: Collection[str]) -> set[str]:
    """The names in both, at a cost that grows with the smaller."""
    if isinstance(other, HashedNames):
        return other.among(first)
    if isinstance(first, HashedNames):
        return first.among(other)
    smaller, larger = (first, other) if len(first) < len(other) else (other, first)
    return set(filter(larger.__contains__, smaller))
