"""Symbol tables as columns: the largest hold half a million names."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from mmap import mmap
from typing import NamedTuple, Protocol

from .dynamic import Dynamic
from .hashed import HashedNames
from .header import MalformedElfError
from .image import Image
from .relocations import Relocations

LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
NOTYPE, OBJECT, FUNCTION, COMMON, TLS, IFUNC = 0, 1, 2, 5, 6, 10
HASHED_FROM = 30_000  # symbols; a smaller table is quicker to use with all its names read
_INTERNAL, _HIDDEN, _PROTECTED = 1, 2, 3
_HIDDEN_VERSION = 0x8000
_FIRST_VERSION = 2


# A version's name, and whether it is an old one that no unversioned reference accepts.
Version = tuple[str, bool]


class Symbol(NamedTuple):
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
    def __call__(self, index: int, name: str = "") -> Symbol:
        """`name` saves reading it, if the caller knows it."""


@dataclass(frozen=True, eq=False)
class Symbols:
    """What a file offers to the loader, and asks of it. Mappings give indexes for `at`."""

    at: SymbolAt
    exports: Mapping[str, int]
    imports: Mapping[str, int]
    interposable: Mapping[str, int]  # exported, and named by the file's own relocations
    unique: frozenset[str] = frozenset()
    protected: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    copied: frozenset[str] = frozenset()  # a program's copies of its libraries' data
    stubs: frozenset[str] = frozenset()  # functions whose address is a program's PLT entry
    only_called: frozenset[str] = frozenset()  # imports whose address is never taken
    versioned: bool = False
    other_versions: Mapping[str, list[int]] = field(default_factory=dict)
    version_at: Callable[[int], Version] | None = None  # a shortcut: `at` also tells

    def definition(self, name: str) -> Symbol:
        return self.at(self.exports[name], name)

    def _version(self, index: int) -> Version:
        return self.version_at(index) if self.version_at else self.at(index)[-2:]

    def offered_versions(self, name: str) -> Iterator[Version]:
        return map(self._version, self.other_versions.get(name) or [self.exports[name]])

    def wanted_version(self, name: str) -> str:
        return self._version(self.imports.get(name) or self.interposable[name])[0]

    def reference(self, name: str) -> Symbol:
        return self.at(self.imports.get(name) or self.interposable[name])

    def refers_to(self, name: str) -> bool:
        return name in self.imports or name in self.interposable

    def with_added(self, symbols: Iterable[Symbol]) -> "Symbols":
        """The table after linking in code that refers to all of `symbols`."""
        added = dict(enumerate(symbols, 1 << 40))
        defined = {symbol.name: index for index, symbol in added.items() if symbol.defined}
        wanted = {symbol.name: index for index, symbol in added.items() if not symbol.defined}
        return replace(
            self,
            version_at=None,
            at=lambda index, name="": added.get(index) or self.at(index, name),
            exports={**defined, **self.exports},
            interposable={**defined, **self.interposable},
            imports={
                name: index
                for name, index in {**wanted, **self.imports}.items()
                if name not in defined and name not in self.exports
            },
        )

    def with_sealed(self, local: frozenset[str], protected: frozenset[str]) -> "Symbols":
        """The table after making some exports local, and others protected."""
        return replace(
            self,
            exports={name: at for name, at in self.exports.items() if name not in local},
            interposable={name: at for name, at in self.interposable.items() if name not in local},
            unique=self.unique - local - protected,
            protected=self.protected | protected,
        )


class _Rows:
    """One table's raw entries, and the columns that select among them."""

    def __init__(
        self, image: Image, data: bytes, strings: Callable[[], "bytes | mmap"], extent: range
    ) -> None:
        self._data, self._strings, self._extent = data, strings, extent
        self._wide = image.header.bits == 64
        self._row = struct.Struct(image.header.order + ("IBBHQQ" if self._wide else "IIIBBH"))
        size, info = self._row.size, 4 if self._wide else 12
        self.count = len(data) // size
        self._name_offsets = image.numbers(data, "I")[:: size // 4]
        self.info, self.other = data[info::size], data[info + 1 :: size]
        self._section_bytes = data[info + 2 :: size], data[info + 3 :: size]
        self.versions: Sequence[int] = ()
        self.version_names: Mapping[int, str] = {}

    def defined(self) -> int:
        return _mask(self._section_bytes[0], _NONZERO) | _mask(self._section_bytes[1], _NONZERO)

    def flags(self, mask: int) -> bytes:
        return mask.to_bytes(self.count)

    def selected(self, mask: int) -> list[int]:
        return list(compress(range(self.count), self.flags(mask))) if mask else []

    def names(self, indexes: Sequence[int]) -> list[str]:
        data, base, stop = self._strings(), self._extent.start, self._extent.stop
        starts = [base + offset for offset in map(self._name_offsets.__getitem__, indexes)]
        if starts and max(starts) >= stop:
            raise MalformedElfError("a symbol's name lies outside its string table")
        end = data.find
        return [
            data[start : end(b"\0", start, stop)].decode("utf-8", "replace") for start in starts
        ]

    def by_name(self, indexes: Sequence[int]) -> dict[str, int]:
        return dict(zip(self.names(indexes), indexes, strict=True))

    def named(self, mask: int) -> frozenset[str]:
        return frozenset(self.names(self.selected(mask)))

    def version(self, index: int) -> Version:
        number = self.versions[index] if self.versions else 0
        name = self.version_names.get(number & ~_HIDDEN_VERSION, "")
        return name, number > _HIDDEN_VERSION + _FIRST_VERSION

    def __call__(self, index: int, name: str = "") -> Symbol:
        if index >= self.count:
            raise MalformedElfError("a relocation names a symbol that does not exist")
        row = self._row.unpack_from(self._data, index * self._row.size)
        if self._wide:
            _, info, other, section, address, size = row
        else:
            _, address, size, info, other, section = row
        visible = other & 3 not in (_INTERNAL, _HIDDEN)
        name = name or self.names((index,))[0]
        return Symbol(
            name, address, size, info & 15, info >> 4, section != 0, visible, *self.version(index)
        )


def _selector(test: Callable[[int], bool]) -> bytes:
    return bytes(map(test, range(256)))


_NONZERO = _selector(bool)
_IS_SHARED = _selector(lambda info: info >> 4 in (GLOBAL, WEAK, UNIQUE))
_IS_UNIQUE = _selector(lambda info: info >> 4 == UNIQUE)
_IS_PROTECTED = _selector(lambda other: other & 3 == _PROTECTED)
_IS_HIDDEN = _selector(lambda other: other & 3 in (_INTERNAL, _HIDDEN))


def _mask(column: bytes, selector: bytes) -> int:
    """A column of flags as one integer, so that whole columns combine with & and |."""
    return int.from_bytes(column.translate(selector))


def _row_size(image: Image) -> int:
    return 24 if image.header.bits == 64 else 16


def read_dynamic_symbols(dynamic: Dynamic, versions: Mapping[int, str], program: bool) -> Symbols:
    image, table = dynamic.image, dynamic.gnu_hash_table()
    relocations = Relocations(dynamic)
    used, called = relocations.addressed(), relocations.called()
    only_called = called - used
    used |= only_called
    count = table.first + len(table.chain) if table else dynamic.symbol_count()
    count = max(count, max(used, default=-1) + 1)
    data = image.table(dynamic["DT_SYMTAB"], count * _row_size(image))
    strings = image.offsets(dynamic["DT_STRTAB"], dynamic["DT_STRSZ"])
    rows = _Rows(image, data, image.mapping, strings)
    if "DT_VERSYM" in dynamic:
        rows.versions = image.numbers(image.table(dynamic["DT_VERSYM"], 2 * count), "H")
        rows.version_names = versions
    shared, defined = _mask(rows.info, _IS_SHARED), rows.defined()
    exported = shared & defined
    undefined = rows.by_name(rows.selected(shared & ~defined))
    exports: Mapping[str, int]
    interposable: Mapping[str, int]
    if table and len(table.chain) >= HASHED_FROM:
        is_export = rows.flags(exported)
        exports = HashedNames(table, rows.by_name, is_export.__getitem__)
        interposable = HashedNames(table, rows.by_name, lambda at: at in used and is_export[at])
    else:
        exports = rows.by_name(rows.selected(exported))
        interposable = {name: index for name, index in exports.items() if index in used}
    several_versions: dict[str, list[int]] = {}
    if "DT_VERDEF" in dynamic and max(rows.versions, default=0) > _HIDDEN_VERSION:
        indexes = rows.selected(exported)
        for name, index in zip(rows.names(indexes), indexes, strict=True):
            several_versions.setdefault(name, []).append(index)
            if index in used and isinstance(interposable, dict):
                interposable[name] = index
    return Symbols(
        rows,
        exports,
        imports={name: index for name, index in undefined.items() if index in used},
        interposable=interposable,
        unique=rows.named(exported & _mask(rows.info, _IS_UNIQUE)),
        protected=rows.named(exported & _mask(rows.other, _IS_PROTECTED)),
        hidden=rows.named(exported & _mask(rows.other, _IS_HIDDEN)),
        copied=frozenset(rows.names(list(relocations.copied()) if program else ())),
        stubs=frozenset(name for name, at in undefined.items() if program and rows(at).address),
        only_called=frozenset(name for name, at in undefined.items() if at in only_called),
        versioned="DT_VERDEF" in dynamic,
        other_versions=several_versions,
        version_at=rows.version,
    )


def read_link_symbols(image: Image) -> dict[str, Symbol]:
    """The linker's table (`.symtab`), which also names hidden code. Empty if stripped."""
    sections = image.sections()
    for section in sections:
        if section.kind == "SHT_SYMTAB" and section.link < len(sections):
            strings = image.extent(sections[section.link].offset, sections[section.link].size)
            data = image.extent(section.offset, section.size - section.size % _row_size(image))
            rows = _Rows(image, data, partial(bytes, strings), range(len(strings)))
            return {one.name.partition("@")[0]: one for one in map(rows, range(rows.count))}
    return {}
