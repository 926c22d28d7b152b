"""Symbol tables as columns: the largest hold half a million names."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

from .dynamic import Dynamic
from .header import MalformedElfError
from .image import Image
from .relocations import Relocations

LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
NOTYPE, OBJECT, FUNCTION, COMMON, TLS, IFUNC = 0, 1, 2, 5, 6, 10
_INTERNAL, _HIDDEN, _PROTECTED = 1, 2, 3
_HIDDEN_VERSION = 0x8000
_FIRST_VERSION = 2


class Symbol(NamedTuple):
    name: str
    address: int = 0
    size: int = 0
    kind: int = FUNCTION
    binding: int = GLOBAL
    defined: bool = True
    visible: bool = True
    version: str = ""
    needs_version: bool = False  # an old version that no unversioned reference accepts

    @property
    def is_data(self) -> bool:
        return self.kind in (OBJECT, COMMON, TLS)


@dataclass(frozen=True, eq=False)
class Symbols:
    """What a file offers to the loader, and asks of it. Mappings give indexes for `at`."""

    at: Callable[[int], Symbol]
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

    def definition(self, name: str) -> Symbol:
        return self.at(self.exports[name])

    def definitions(self, name: str) -> Iterator[Symbol]:
        return map(self.at, self.other_versions.get(name) or [self.exports[name]])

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
            at=lambda index: added.get(index) or self.at(index),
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
    """One table's raw entries, with its names and the columns that select rows."""

    def __init__(self, image: Image, data: bytes, strings: str) -> None:
        self._data = data
        self._wide = image.header.bits == 64
        self._row = struct.Struct(image.header.order + ("IBBHQQ" if self._wide else "IIIBBH"))
        size, info = self._row.size, 4 if self._wide else 12
        self.info, self.other = data[info::size], data[info + 1 :: size]
        self._section_bytes = data[info + 2 :: size], data[info + 3 :: size]
        self.versions: Sequence[int] = ()
        self.version_names: Mapping[int, str] = {}
        end = strings.index
        try:
            starts = image.numbers(data, "I")[:: size // 4]
            self.names = [strings[start : end("\0", start)] for start in starts]
        except ValueError as error:
            raise MalformedElfError("a symbol's name lies outside its string table") from error
        if not strings.isascii():
            self.names = [name.encode("latin-1").decode(errors="replace") for name in self.names]

    def defined(self) -> int:
        return _mask(self._section_bytes[0], _NONZERO) | _mask(self._section_bytes[1], _NONZERO)

    def flags(self, mask: int) -> bytes:
        return mask.to_bytes(len(self.names))

    def named(self, mask: int) -> frozenset[str]:
        return frozenset(compress(self.names, self.flags(mask))) if mask else frozenset()

    def __call__(self, index: int) -> Symbol:
        row = self._row.unpack_from(self._data, index * self._row.size)
        if self._wide:
            _, info, other, section, address, size = row
        else:
            _, address, size, info, other, section = row
        version = self.versions[index] if self.versions else 0
        return Symbol(
            self.names[index],
            address,
            size,
            info & 15,
            info >> 4,
            section != 0,
            other & 3 not in (_INTERNAL, _HIDDEN),
            self.version_names.get(version & ~_HIDDEN_VERSION, ""),
            version > _HIDDEN_VERSION + _FIRST_VERSION,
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
    image = dynamic.image
    relocations = Relocations(dynamic)
    called, addressed = relocations.called(), relocations.addressed()
    copied = relocations.copied() if program else set()
    del relocations
    used = called | addressed
    count = max(dynamic.symbol_count(), max(used, default=-1) + 1)
    data = image.table(dynamic["DT_SYMTAB"], count * _row_size(image))
    rows = _Rows(image, data, dynamic.table("DT_STRTAB", "DT_STRSZ").decode("latin-1"))
    if "DT_VERSYM" in dynamic:
        rows.versions = image.numbers(image.table(dynamic["DT_VERSYM"], 2 * count), "H")
        rows.version_names = versions
    names, shared, defined = rows.names, _mask(rows.info, _IS_SHARED), rows.defined()
    exported = shared & defined
    is_export = rows.flags(exported)
    exports = dict(compress(zip(names, range(count), strict=True), is_export))
    undefined = list(compress(range(count), rows.flags(shared & ~defined)))
    other_versions: dict[str, list[int]] = {}
    if len(exports) < exported.bit_count():
        for index in compress(range(count), is_export):
            if (last := exports[names[index]]) != index:
                other_versions.setdefault(names[index], [last]).append(index)
    return Symbols(
        rows,
        exports,
        imports={names[index]: index for index in undefined if index in used},
        interposable={names[index]: index for index in used if is_export[index]},
        unique=rows.named(exported & _mask(rows.info, _IS_UNIQUE)),
        protected=rows.named(exported & _mask(rows.other, _IS_PROTECTED)),
        hidden=rows.named(exported & _mask(rows.other, _IS_HIDDEN)),
        copied=frozenset(names[index] for index in copied),
        stubs=frozenset(names[index] for index in undefined if program and rows(index).address),
        only_called=frozenset(names[index] for index in called - addressed),
        versioned="DT_VERDEF" in dynamic,
        other_versions=other_versions,
    )


def read_link_symbols(image: Image) -> dict[str, Symbol]:
    """The linker's table (`.symtab`), which also names hidden code. Empty if stripped."""
    sections = image.sections()
    for section in sections:
        if section.kind == "SHT_SYMTAB" and section.link < len(sections):
            strings = image.extent(sections[section.link].offset, sections[section.link].size)
            data = image.extent(section.offset, section.size - section.size % _row_size(image))
            rows = _Rows(image, data, strings.decode("latin-1"))
            return {name.partition("@")[0]: rows(i) for i, name in enumerate(rows.names) if name}
    return {}
