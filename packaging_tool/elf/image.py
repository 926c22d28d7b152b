"""A file's bytes, addressed as the loader maps them."""

import functools
import itertools
import mmap
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from .header import Header, MalformedElfError, Section, Segment

PAGE = 4096
_CHUNK = 1 << 20
_OVERLAP = 256  # longer than any text we search for, so that none is lost between chunks
_NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


@dataclass(eq=False)
class Image:
    """An ELF file on disk, and its segments."""

    path: Path
    size: int  # of the whole file; `path` may lack a tail that is never mapped
    header: Header
    segments: tuple[Segment, ...]

    @functools.cached_property
    def loaded(self) -> tuple[Segment, ...]:
        return tuple(segment for segment in self.segments if segment.kind == "PT_LOAD")

    def segment(self, kind: str) -> Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    def offset(self, address: int) -> int | None:
        for segment in self.loaded:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        # The loader maps whole pages, and patchelf leaves tables in the rest of the last one.
        for segment in self.loaded:
            end = segment.address + segment.file_size
            if segment.file_size == segment.memory_size and 0 <= address - end < -end % PAGE:
                return address - segment.address + segment.offset
        return None

    def extent(self, offset: int, size: int) -> bytes:
        """A copy of part of the file. Mapping large tables would count them twice as memory."""
        if offset + size > self.size:
            raise MalformedElfError("a table runs past the end of the file", self.path)
        if size < _CHUNK:
            data = _mapping(self)[offset : offset + size]
        else:
            with self.path.open("rb") as file:
                file.seek(offset)
                data = file.read(size)
        if len(data) < size:
            raise MalformedElfError("a table lies outside the loaded segments", self.path)
        return data

    def offsets(self, address: int, size: int) -> range:
        offset = self.offset(address) if size else 0
        if offset is None:
            raise MalformedElfError(f"the table at {address:#x} is in no loaded segment", self.path)
        return range(offset, offset + size)

    def table(self, address: int, size: int) -> bytes:
        return self.extent(self.offsets(address, size).start, size) if size else b""

    @functools.cached_property
    def mapping(self) -> Callable[[], mmap.mmap]:
        return functools.partial(_mapping, self)

    def numbers(self, data: bytes, code: str) -> Sequence[int]:
        numbers = array(code)
        whole = memoryview(data)[: len(data) - len(data) % numbers.itemsize]
        if self.header.order == _NATIVE_ORDER:
            return whole.cast(cast(Literal["I"], code))
        numbers.frombytes(whole)
        numbers.byteswap()
        return numbers

    def peek(self, address: int, size: int) -> bytes:
        """Up to `size` bytes at `address`; none where the file holds none."""
        offset = self.offset(address)
        return b"" if offset is None else _mapping(self)[offset : offset + size]

    def word(self, address: int) -> int:
        data = self.peek(address, self.header.bits // 8)
        return int.from_bytes(data, "little" if self.header.order == "<" else "big")

    def is_code(self, address: int) -> bool:
        return any(map(range.__contains__, self._code, itertools.repeat(address)))

    @functools.cached_property
    def _code(self) -> list[range]:
        return [range(s.address, s.address + s.memory_size) for s in self.loaded if s.executable]

    def is_mutable(self, address: int) -> bool:
        """Whether the memory can still be written once relocation is over."""
        frozen = self.segment("PT_GNU_RELRO")
        if frozen and frozen.holds(address):
            return False
        return any(segment.writable and segment.holds(address) for segment in self.loaded)

    def sections(self) -> list[Section]:
        table = self.header.section_table
        return list(self.header.sections(self.extent(table.start, table.stop - table.start)))

    def constants(self, without: tuple[range, ...]) -> Iterator[tuple[int, bytes]]:
        """(address, bytes) in overlapping chunks of all that may hold string constants."""
        frames = self.segment("PT_GNU_EH_FRAME")
        segments = [segment for segment in self.loaded if not segment.writable]
        # Linkers keep strings beside the unwind tables: apart from the code, or in with it.
        if frames and not self.is_code(frames.address):
            segments = [segment for segment in segments if not segment.executable]
        with self.path.open("rb", buffering=0) as file:
            for segment in segments:
                whole = range(segment.address, segment.address + segment.file_size)
                for part in subtract(whole, without):
                    for start in part[::_CHUNK]:
                        file.seek(start - segment.address + segment.offset)
                        yield start, file.read(min(_CHUNK + _OVERLAP, part.stop - start))


def release_mappings() -> None:
    _mapping.cache_clear()


@functools.lru_cache(maxsize=32)  # each mapping holds a file descriptor and its touched pages
def _mapping(image: Image) -> mmap.mmap:
    with image.path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def subtract(whole: range, holes: tuple[range, ...]) -> Iterator[range]:
    start = whole.start
    for hole in sorted(holes, key=lambda hole: hole.start):
        if hole and hole.start in whole:
            yield range(start, hole.start)
            start = max(start, hole.stop)
    yield range(start, whole.stop)
