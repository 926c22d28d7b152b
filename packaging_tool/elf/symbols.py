"""Symbol tables as columns: the largest hold half a million names."""

import re
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, compress, repeat
from mmap import mmap
from typing import NamedTuple, Protocol

from .columns import flags_of_rows, mask, rows_with, selector
from .dynamic import Dynamic
from .header import MalformedElfError
from .image import Image
from .names import HashedNames, Names, ReadNames, common
from .relocations import Relocations

LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
OBJECT, FUNCTION, COMMON, TLS = 1, 2, 5, 6
HASHED_FROM = 150_000  # symbols; a smaller table is quicker to use with all its names read
_INTERNAL, _HIDDEN, _PROTECTED = 1, 2, 3
_HIDDEN_VERSION = 0x8000
_FIRST_VERSION = 2
_BYTES_A_NAME = 256  # of a string table, decoded in the time that one name takes alone


# A version's name, and whether it is an old one that no unversioned reference accepts.
Version = tuple[str, bool]


class Symbol(NamedTuple):
    """One entry of a symbol table."""

    name: str
    address: int = 0
    size: int = 0
    kind: int = FUNCTION
    binding: int = GLOBAL
    defined: bool = True
    visible: bool = True
    version: str = ""
    needs_version: bool = False

    @property
    def is_data(self) -> bool:
        return self.kind in (OBJECT, COMMON, TLS)


class SymbolAt(Protocol):
    """Reads a symbol by its index."""

    def __call__(self, index: int, name: str = "") -> Symbol:
        """`name` saves reading it, if the caller knows it."""


@dataclass(eq=False)
class Symbols:
    """What a file offers to the loader, and asks of it. Mappings give indexes for `at`."""

    at: SymbolAt
    exports: Names
    imports: ReadNames
    interposable: Names  # exported, and named by the file's own relocations
    unique: frozenset[str] = frozenset()
    protected: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    made_local: frozenset[str] = frozenset()  # by `fix`, for musl, which ignores visibility
    copied: frozenset[str] = frozenset()  # a program's copies of its libraries' data
    stubs: frozenset[str] = frozenset()  # functions whose address is a program's PLT entry
    only_called: frozenset[str] = frozenset()  # imports whose address is never taken
    # The thread-local variables that it wants in static TLS; "" stands for its private ones.
    static_tls: frozenset[str] = frozenset()
    optional_static_tls: frozenset[str] = frozenset()  # likewise, but only if there is room
    versioned: bool = False
    other_versions: Mapping[str, list[int]] = field(default_factory=dict)
    # A shortcut: `at` also tells.
    versions_at: Callable[[Iterable[int]], Iterator[Version]] | None = None

    def definition(self, name: str) -> Symbol:
        return self.at(self.exports[name], name)

    def versions(self, indexes: Iterable[int]) -> Iterator[Version]:
        if self.versions_at:
            return self.versions_at(indexes)
        return (self.at(index)[-2:] for index in indexes)

    def reference_indexes(self, names: Collection[str]) -> list[int]:
        own = iter(self.interposable.indexes([n for n in names if n not in self.imports]))
        return [index or next(own) for index in map(self.imports.get, names)]

    def reference(self, name: str) -> Symbol:
        return self.at(self.imports.get(name) or self.interposable[name])

    def refers_to(self, name: str) -> bool:
        return name in self.imports or name in self.interposable

    def with_added(self, symbols: Iterable[Symbol]) -> "Symbols":
        """The table after linking in code that refers to all of `symbols`."""
        added = dict(enumerate(symbols, 1 << 40))
        defined = {symbol.name: index for index, symbol in added.items() if symbol.defined}
        wanted = {symbol.name: index for index, symbol in added.items() if not symbol.defined}
        imports = {**wanted, **self.imports}
        return replace(
            self,
            versions_at=None,
            at=lambda index, name="": added.get(index) or self.at(index, name),
            exports=ReadNames({**defined, **self.exports}),
            interposable=ReadNames({**defined, **self.interposable}),
            imports=_without(imports, defined.keys() | common(imports, self.exports)),
        )

    def with_hidden(self, local: frozenset[str], protected: frozenset[str]) -> "Symbols":
        """The table after hiding some exports, and making others protected."""
        return replace(
            self,
            exports=_without(self.exports, local),
            interposable=_without(self.interposable, local),
            unique=self.unique - local - protected,
            protected=self.protected | protected,
        )


def _without(names: Mapping[str, int], left_out: Collection[str]) -> ReadNames:
    return ReadNames({name: index for name, index in names.items() if name not in left_out})


class _Rows:
    """One table's raw entries, and the columns that select among them."""

    def __init__(
        self, image: Image, data: bytes, strings: Callable[[], "bytes | mmap"], extent: range
    ) -> None:
        self._data, self._strings, self._extent = data, strings, extent
        self._path, self._wide = image.path, image.header.bits == 64
        self._row = struct.Struct(image.header.order + ("IBBHQQ" if self._wide else "IIIBBH"))
        size, info = self._row.size, 4 if self._wide else 12
        self.count = len(data) // size
        self._name_offsets = image.numbers(data, "I")[:: size // 4]
        self.info, self.other = data[info::size], data[info + 1 :: size]
        self._section_bytes = data[info + 2 :: size], data[info + 3 :: size]
        self.versions: Sequence[int] = ()
        self.version_names: Mapping[int, str] = {}
        self._version = cache(self._numbered_version)

    def defined(self) -> int:
        return mask(self._section_bytes[0], _NONZERO) | mask(self._section_bytes[1], _NONZERO)

    def flags(self, rows: int) -> bytes:
        return rows.to_bytes(self.count)

    def selected(self, rows: int) -> list[int]:
        return rows_with(self.flags(rows), 1) if rows else []

    def names(self, indexes: Sequence[int]) -> list[str]:
        data, base, stop = self._strings(), self._extent.start, self._extent.stop
        column = self._name_offsets
        offsets = [column[index] for index in indexes]
        if offsets and max(offsets) >= stop - base:
            raise MalformedElfError("a symbol's name lies outside its string table", self._path)
        if len(offsets) * _BYTES_A_NAME > stop - base and (table := data[base:stop]).isascii():
            text = table.decode()  # at once; in ASCII, offsets count characters too
            return [text[start : text.find("\0", start)] for start in offsets]
        starts, end = map(base.__add__, offsets), data.find
        return [data[start : end(b"\0", start, stop)].decode(errors="replace") for start in starts]

    def by_name(self, indexes: Sequence[int]) -> dict[str, int]:
        # Not `dict(zip())`: one long call would keep the interpreter lock from inflating threads.
        names = self.names(indexes)
        return {names[row]: index for row, index in enumerate(indexes)}

    def matching(self, pattern: str) -> Iterable[int]:
        match = re.compile(pattern.replace("$", r"\0").encode(), re.VERBOSE).match
        starts = map(self._extent.start.__add__, self._name_offsets)
        return compress(range(self.count), map(match, repeat(self._strings()), starts))

    def named(self, rows: int) -> frozenset[str]:
        return frozenset(self.names(self.selected(rows)))

    def versions_at(self, indexes: Iterable[int]) -> Iterator[Version]:
        numbers = map(self.versions.__getitem__, indexes) if self.versions else (0 for _ in indexes)
        return map(self._version, numbers)

    def _numbered_version(self, number: int) -> Version:
        name = self.version_names.get(number & ~_HIDDEN_VERSION, "")
        return name, number > _HIDDEN_VERSION + _FIRST_VERSION

    def __call__(self, index: int, name: str = "") -> Symbol:
        if index >= self.count:
            raise MalformedElfError("a relocation names a symbol that does not exist", self._path)
        row = self._row.unpack_from(self._data, index * self._row.size)
        if self._wide:
            _, info, other, section, address, size = row
        else:
            _, address, size, info, other, section = row
        visible = other & 3 not in (_INTERNAL, _HIDDEN)
        name = name or self.names((index,))[0]
        version = self._version(self.versions[index] if self.versions else 0)
        return Symbol(name, address, size, info & 15, info >> 4, section != 0, visible, *version)


_NONZERO = selector(bool)
_IS_SHARED = selector(lambda info: info >> 4 in (GLOBAL, WEAK, UNIQUE))
_IS_UNIQUE = selector(lambda info: info >> 4 == UNIQUE)
_IS_PROTECTED = selector(lambda other: other & 3 == _PROTECTED)
_IS_HIDDEN = selector(lambda other: other & 3 in (_INTERNAL, _HIDDEN))


def _row_size(image: Image) -> int:
    return 24 if image.header.bits == 64 else 16


def read_dynamic_symbols(
    dynamic: Dynamic, relocations: Relocations, versions: Mapping[int, str], program: bool
) -> Symbols:
    image, table = dynamic.image, dynamic.gnu_hash_table()
    count = table.first + len(table.chain) if table else dynamic.symbol_count()
    most = image.size // _row_size(image)  # a table of more is refused when it is read
    addressed = flags_of_rows(chain(*relocations.addressed()), count, most)
    called = flags_of_rows(relocations.called(), len(addressed), most)
    count = len(called)
    data = image.table(dynamic["DT_SYMTAB"], count * _row_size(image))
    strings = image.offsets(dynamic["DT_STRTAB"], dynamic["DT_STRSZ"])
    rows = _Rows(image, data, image.mapping, strings)
    if "DT_VERSYM" in dynamic:
        rows.versions = image.numbers(image.table(dynamic["DT_VERSYM"], 2 * count), "H")
        rows.version_names = versions
    shared, defined = mask(rows.info, _IS_SHARED), rows.defined()
    exported = shared & defined
    address_taken = int.from_bytes(addressed.ljust(count, b"\0"))
    used = address_taken | int.from_bytes(called)
    is_used, is_address_taken = rows.flags(used), rows.flags(address_taken)
    undefined = rows.by_name(rows.selected(shared & ~defined))
    exports: Names
    interposable: Names
    if table and len(table.chain) >= HASHED_FROM:
        exports = HashedNames(table, rows, rows.flags(exported))
        interposable = HashedNames(table, rows, rows.flags(exported & used))
    else:
        exports = ReadNames(rows.by_name(rows.selected(exported)), table)
        interposable = ReadNames({name: at for name, at in exports.items() if is_used[at]}, table)
    hidden = mask(rows.other, _IS_HIDDEN)
    several_versions: dict[str, list[int]] = {}
    if "DT_VERDEF" in dynamic and max(rows.versions, default=0) > _HIDDEN_VERSION:
        indexes = rows.selected(exported)
        for name, index in zip(rows.names(indexes), indexes, strict=True):
            several_versions.setdefault(name, []).append(index)
            if is_used[index] and isinstance(interposable, dict):
                interposable[name] = index
    copied = frozenset(rows.names(list(relocations.copied()) if program else ()))
    return Symbols(
        rows,
        exports,
        imports=ReadNames({name: index for name, index in undefined.items() if is_used[index]}),
        interposable=interposable,
        unique=rows.named(exported & mask(rows.info, _IS_UNIQUE)),
        protected=rows.named(exported & mask(rows.other, _IS_PROTECTED)),
        hidden=rows.named(exported & hidden),
        made_local=rows.named(hidden & ~exported),
        copied=copied,
        stubs=frozenset(n for n in (undefined if program else ()) if rows(undefined[n], n).address),
        only_called=frozenset(
            n for n, at in undefined.items() if is_used[at] > is_address_taken[at]
        ),
        static_tls=frozenset(rows.names(list(relocations.in_static_tls()))),
        optional_static_tls=frozenset(rows.names(list(relocations.through_tls_descriptors()))),
        versioned="DT_VERDEF" in dynamic or bool(copied),  # a copy has its original's version
        other_versions=several_versions,
        versions_at=rows.versions_at,
    )


def read_link_symbols(image: Image) -> dict[str, Symbol]:
    """The linker's table (`.symtab`), which also names hidden code. Empty if stripped."""
    sections = image.sections()
    for section in sections:
        if section.kind == "SHT_SYMTAB" and section.link < len(sections):
            strings = image.extent(sections[section.link].offset, sections[section.link].size)
            data = image.extent(section.offset, section.size - section.size % _row_size(image))
            rows = _Rows(image, data, partial(bytes, strings), range(len(strings)))
            return {
                symbol.name.partition("@")[0]: symbol for symbol in map(rows, range(rows.count))
            }
    return {}
