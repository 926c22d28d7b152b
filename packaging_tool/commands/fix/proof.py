"""Prove that a rewritten file is the old one, but for the planned edits.

A file that has grown has all that follows its headers moved by one distance, the `shift`.
"""

import itertools
import mmap
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError

from .edits import Edits, UnsafeRewriteError
from .second_reader import Reading, Symbol

_NAMES = ("DT_NEEDED", "DT_SONAME", "DT_FILTER", "DT_AUXILIARY", "DT_AUDIT", "DT_DEPAUDIT")
_PATHS = ("DT_RPATH", "DT_RUNPATH")
_ADDRESSES = (
    *("DT_INIT", "DT_FINI", "DT_INIT_ARRAY", "DT_FINI_ARRAY", "DT_PREINIT_ARRAY", "DT_PLTGOT"),
    *("DT_TLSDESC_PLT", "DT_TLSDESC_GOT"),
)
_SIZES = ("DT_STRSZ", "DT_RELRSZ")  # of tables that are written anew
_LOCAL, _WEAK, _UNIQUE, _HIDDEN, _PROTECTED, _TLS, _ABSOLUTE = 0, 2, 10, 2, 3, 6, 0xFFF1
_PAGES = (4 << 10, 16 << 10, 64 << 10)
_CHUNK = 1 << 16


def prove(original: Path, rewritten: Path, edits: Edits) -> None:
    """Raises `UnsafeRewriteError` with the first difference that was not planned."""
    try:
        with _reading(original) as old, _reading(rewritten) as new:
            difference = next(_Proof(old, new, edits).differences(), None)
    except (ELFError, LookupError, ValueError, struct.error) as error:
        raise UnsafeRewriteError(f"the result cannot be checked: {error}") from error
    if difference:
        raise UnsafeRewriteError(f"in the result, {difference}")


@contextmanager
def _reading(path: Path) -> Iterator[Reading]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield Reading(file, data)


class _Proof:
    """Each method yields the differences of one kind."""

    def __init__(self, old: Reading, new: Reading, edits: Edits) -> None:
        self._old, self._new, self._edits = old, new, edits
        self._names = {key.encode(): name.encode() for key, name in edits.names.items()}
        last = len(old.loads) - 1
        self._shift = int(new.loads[last].p_vaddr - old.loads[last].p_vaddr)
        self._pointers: set[int] = set()  # the places that may hold a moved address

    def differences(self) -> Iterator[str]:
        for check in (self._segments, self._pages, self._entries, self._symbols):
            yield from check()
        yield from self._relocations()
        yield from self._code_and_data()

    def _moved(self, address: int) -> int:
        return address + self._shift if address >= self._old.headers.stop else address

    def _segments(self) -> Iterator[str]:
        old, new = self._old, self._new
        if new.elf["e_entry"] != self._moved(old.elf["e_entry"]):
            yield "the entry point is another"
        for before, after in zip(old.loads, new.loads, strict=False):
            if self._extent(before) != _extent(after):
                yield f"the segment at {before.p_vaddr:#x} has another size, place or mode"
        # These two may move by themselves, and the stack's header may take a note's place.
        apart = {"PT_LOAD", "PT_PHDR", "PT_DYNAMIC", "PT_GNU_STACK"}
        apart |= {"PT_NOTE"} if self._edits.clears_stack else set()
        expected = {(s.p_type, self._extent(s)) for s in old.segments if s.p_type not in apart}
        if lost := expected - {(segment.p_type, _extent(segment)) for segment in new.segments}:
            yield f"the segment {min(str(kind) for kind, _ in lost)} is not as it was"
        stacks = [[s.p_flags for s in r.segments if s.p_type == "PT_GNU_STACK"] for r in (old, new)]
        if stacks[1] != ([6] if self._edits.clears_stack else stacks[0]):
            yield "the stack has another mode than was planned"
        if _has_a_writable_dynamic_section(old) and not _has_a_writable_dynamic_section(new):
            yield "the dynamic section cannot be written"

    def _extent(self, segment: Any) -> tuple[int, ...]:
        *addresses, flags = _extent(segment)
        return *map(self._moved, addresses), flags

    def _pages(self) -> Iterator[str]:
        old, new = self._old.loads, self._new.loads
        if any(first.p_vaddr > second.p_vaddr for first, second in itertools.pairwise(new)):
            yield "the segments are out of order"
        # AArch64 code finds its data by pages of 4 KiB, whichever size the kernel uses.
        if self._shift and self._shift % max(_PAGES[0], self._old.largest_alignment()):
            yield "code or data have lost their alignment"
        for page in _PAGES:
            if min(segment.p_align for segment in old) < page or not _is_aligned(old, page):
                continue  # it was not laid out for such pages
            if not _is_aligned(new, page):
                yield f"a segment is not aligned to pages of {page >> 10} KiB"
            if min(segment.p_align for segment in new) < page:
                yield f"a segment asks for smaller pages than {page >> 10} KiB"
            if _sharing(new, page) - _sharing(old, page):
                yield f"two segments share a page of {page >> 10} KiB"

    def _entries(self) -> Iterator[str]:
        old, new, added = self._old, self._new, self._edits.search_paths
        expected: list[tuple[str, object]] = []
        for tag, value in _meanings(old):
            if isinstance(value, bytes) and tag in _PATHS:
                value = b":".join(filter(None, (value, *map(str.encode, added))))
            elif isinstance(value, bytes):
                value = self._names.get(value, value)
            elif tag in _ADDRESSES:
                value = self._moved(value)
            expected.append((tag, value))
        if added and old.tags.keys().isdisjoint(_PATHS):
            expected.append(("DT_RPATH", ":".join(added).encode()))
        # Only entries of one kind have an order.
        found = sorted(_meanings(new), key=lambda entry: entry[0])
        for wanted, entry in itertools.zip_longest(sorted(expected, key=lambda e: e[0]), found):
            if wanted != entry:
                yield f"the dynamic entry {(wanted or entry)[0]} is not as planned"
        needs = [(self._names.get(file, file), *rest) for file, *rest in old.needed_versions()]
        if sorted(needs) != sorted(new.needed_versions()):
            yield "other versions are needed"
        if list(old.defined_versions()) != list(new.defined_versions()):
            yield "other versions are defined"
        for name in ("DT_VERSYM", "DT_GNU_HASH", "DT_HASH"):
            if old.table(name) != new.table(name):
                yield f"the table {name} has changed"

    def _symbols(self) -> Iterator[str]:
        visibilities = {name.encode(): _HIDDEN for name in self._edits.hidden}
        visibilities |= {name.encode(): _PROTECTED for name in self._edits.protected}
        for before, after in zip(self._old.symbols(), self._new.symbols(), strict=True):
            planned = before
            if before.section and before.name in visibilities:
                planned = self._with_visibility(before, visibilities[before.name])
            if self._shift:
                planned = self._after_the_shift(planned, after)
            if after != planned:
                yield f"the symbol {before.name.decode(errors='replace')} is not as planned"

    def _with_visibility(self, symbol: Symbol, visibility: int) -> Symbol:
        binding, kind = divmod(symbol.info, 16)
        if visibility == _HIDDEN and self._edits.makes_local:
            binding = _LOCAL
        elif binding == _UNIQUE:
            binding = _WEAK
        return symbol._replace(info=binding << 4 | kind, other=symbol.other & ~3 | visibility)

    def _after_the_shift(self, symbol: Symbol, found: Symbol) -> Symbol:
        if symbol.info & 15 == _TLS or symbol.section == _ABSOLUTE:
            return symbol
        # Of a section's number, the loader asks only whether it is 0.
        section = symbol.section and found.section
        return symbol._replace(value=self._moved(symbol.value), section=section)

    def _relocations(self) -> Iterator[str]:
        old, new = self._old, self._new
        tables = ("DT_RELA", "DT_REL", "DT_JMPREL", "DT_RELR")
        if not self._shift and all(old.table(name) == new.table(name) for name in tables):
            return
        for before, after in zip(old.relocations(), new.relocations(), strict=True):
            place, kind, symbol, addend = before
            is_relative = kind.endswith("RELATIVE")
            if is_relative and addend is not None:
                addend = self._moved(addend)
            if after != (self._moved(place), kind, symbol, addend):
                yield f"the relocation at {place:#x} has another place or target"
            self._pointers.add(place)
            # A call that binds lazily first jumps to the address that its slot holds.
            holds_the_address = (is_relative and addend is None) or kind.endswith("_SLOT")
            if holds_the_address and new.number(after.place) != self._moved(old.number(place)):
                yield f"the pointer at {place:#x} has another target"

    def _code_and_data(self) -> Iterator[str]:
        old, new, word = self._old, self._new, self._old.word
        dynamic = range(old.dynamic.p_vaddr, old.dynamic.p_vaddr + old.dynamic.p_filesz)
        tables = [
            range(old.headers.stop),
            dynamic,
            *old.mapped_section_headers(),
            *old.tables.values(),
        ]
        for segment in old.loads:
            whole = range(segment.p_vaddr, segment.p_vaddr + segment.p_filesz)
            for part in _without(whole, tables):
                for start in part[::_CHUNK]:
                    size = min(_CHUNK, part.stop - start)
                    before, after = old.at(start, size), new.at(self._moved(start), size)
                    if before == after:
                        continue
                    changed = (start + at for at in range(size) if before[at] != after[at])
                    for address in sorted({at - at % word for at in changed}):
                        if not self._is_a_moved_pointer(address):
                            yield f"the code or data at {address:#x} has changed"

    def _is_a_moved_pointer(self, address: int) -> bool:
        before, after = self._old.number(address), self._new.number(self._moved(address))
        if address in self._pointers:
            return after == self._moved(before)
        # The first word of the GOT is the address of the dynamic section, or was before patchelf.
        is_first = before == self._old.dynamic.p_vaddr or address == self._old.tags.get("DT_PLTGOT")
        return is_first and after in (self._moved(before), self._new.dynamic.p_vaddr)


def _meanings(file: Reading) -> Iterator[tuple[str, int | bytes]]:
    """The dynamic entries with their strings. A table is compared by what it holds."""
    for tag, value in file.entries:
        if tag in (*_NAMES, *_PATHS):
            yield tag, file.string(value)
        else:
            yield tag, 0 if tag in file.tables or tag in _SIZES else value


def _extent(segment: Any) -> tuple[int, ...]:
    start = segment.p_vaddr
    return start, start + segment.p_filesz, start + segment.p_memsz, segment.p_flags


def _has_a_writable_dynamic_section(file: Reading) -> bool:
    writable = (segment for segment in file.loads if segment.p_flags & 2)
    return any(0 <= file.dynamic.p_vaddr - part.p_vaddr < part.p_memsz for part in writable)


def _is_aligned(segments: list[Any], page: int) -> bool:
    return all((segment.p_vaddr - segment.p_offset) % page == 0 for segment in segments)


def _sharing(segments: list[Any], page: int) -> set[int]:
    """The positions of the segments whose last page is also the next one's first."""
    return {
        position
        for position, (first, second) in enumerate(itertools.pairwise(segments))
        if (first.p_vaddr + first.p_memsz - 1) // page >= second.p_vaddr // page
    }


def _without(whole: range, holes: Iterable[range]) -> Iterator[range]:
    start = whole.start
    for hole in sorted(holes, key=lambda hole: hole.start):
        if hole.start < whole.stop and hole.stop > start:
            yield range(start, hole.start)
            start = hole.stop
    yield range(start, whole.stop)
