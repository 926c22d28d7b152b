"""Sets of symbol names that meet through the file's own GNU hash table.

Making strings of a large library's half a million names takes longer than inflating it, and
nearly all of them meet no other file's. So only those whose hashes match are ever read.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

_FEW = 16  # names; fewer are not worth building the set of a table's hashes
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


@dataclass(frozen=True, eq=False)
class HashTable:
    first: int  # the index of the first symbol that the table covers
    buckets: Sequence[int]
    chain: Sequence[int]  # each symbol's hash, with the lowest bit set at a bucket's end

    @functools.cached_property
    def hashes(self) -> set[int]:
        return set(self.chain)

    def candidates(self, code: int) -> list[int]:
        found: list[int] = []
        start = self.buckets[code % len(self.buckets)] - self.first
        for position in range(start, len(self.chain)) if start >= 0 else ():
            entry = self.chain[position]
            if entry | 1 == code | 1:
                found.append(position + self.first)
            if entry & 1:
                break
        return found

    @functools.lru_cache(maxsize=8)  # noqa: B019 - bounded, and each pair is asked about twice
    def pairs(self, larger: "HashTable") -> list[tuple[int, int]]:
        """The indexes, in each table, of symbols with equal hashes."""
        theirs = larger.hashes
        return [
            (index, other)
            for index, code in enumerate(self.chain, self.first)
            if code in theirs or code ^ 1 in theirs
            # The lowest bit is not stored, so either bucket may be the right one.
            for other in (*larger.candidates(code), *larger.candidates(code ^ 1))
        ]


class HashedNames(Mapping[str, int]):
    """Names and their indexes, for the symbols that `includes` accepts."""

    def __init__(
        self,
        table: HashTable,
        read: Callable[[Sequence[int]], dict[str, int]],
        includes: Callable[[int], object],
    ) -> None:
        self.table = table
        self._read, self._includes = read, includes
        self._known: dict[str, int] = {}
        self._is_complete = False

    def _learn(self, indexes: Iterable[int]) -> dict[str, int]:
        found = self._read(list(filter(self._includes, indexes)))
        self._known |= found
        return found

    def find(self, name: str) -> int | None:
        is_open = name not in self._known and not self._is_complete
        if is_open and (candidates := self.table.candidates(gnu_hash(name))):
            self._learn(candidates)
        return self._known.get(name)

    def among(self, names: Collection[str]) -> set[str]:
        if self._is_complete or len(names) < _FEW:
            return set(filter(self.__contains__, names))
        table, hashes = self.table, self.table.hashes
        codes = (code for code in map(gnu_hash, names) if code in hashes or code ^ 1 in hashes)
        return self._learn(at for code in codes for at in table.candidates(code)).keys() & names

    def shared_with(self, larger: "HashedNames") -> set[str]:
        ours, theirs = self._includes, larger._includes
        pairs = [
            pair for pair in self.table.pairs(larger.table) if ours(pair[0]) and theirs(pair[1])
        ]
        return self._learn(a for a, _ in pairs).keys() & larger._learn(b for _, b in pairs).keys()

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


def common(one: Collection[str], other: Collection[str]) -> set[str]:
    """The names in both, at a cost that grows with the smaller."""
    if isinstance(one, HashedNames) and isinstance(other, HashedNames):
        small, large = sorted((one, other), key=lambda names: len(names.table.chain))
        return small.shared_with(large)
    if isinstance(one, HashedNames):
        return one.among(other)
    if isinstance(other, HashedNames):
        return other.among(one)
    smaller, larger = (one, other) if len(one) < len(other) else (other, one)
    return set(filter(larger.__contains__, smaller))
