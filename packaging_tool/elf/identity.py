"""Whether two files are the output of one link, however they were stripped or patched since."""

from .file import Contents, ElfFile
from .image import subtract

_BUILD_ID_NOTE = {"<": b"\x03\0\0\0GNU\0", ">": b"\0\0\0\x03GNU\0"}
_BLOCK = 1 << 20


def build_id(elf: ElfFile) -> bytes:
    image = elf.mapped.image
    for segment in image.segments:
        if segment.kind == "PT_NOTE":
            notes = image.peek(segment.address, min(segment.file_size, 1024))
            sizes, _, rest = notes.partition(_BUILD_ID_NOTE[image.header.order])
            if rest and len(sizes) >= 4:
                return rest[: image.numbers(sizes[-4:], "I")[0]]
    return b""


def are_one_link(first: ElfFile, second: ElfFile) -> bool:
    if not first.contents or not second.contents:
        return False
    if (first_id := build_id(first)) and (second_id := build_id(second)):
        return first_id == second_id
    if _linked_segments(first.contents) != _linked_segments(second.contents):
        return False
    if set(first.symbols.imports) != set(second.symbols.imports):
        return False
    images = first.contents.image, second.contents.image
    holes = (*_rewritable(first.contents), *_rewritable(second.contents))
    for segment in _linked_segments(first.contents):
        for part in subtract(segment, holes):
            for start in part[::_BLOCK]:
                size = min(_BLOCK, part.stop - start)
                if images[0].peek(start, size) != images[1].peek(start, size):
                    return False
    return set(first.symbols.exports) == set(second.symbols.exports)


def _linked_segments(contents: Contents) -> list[range]:
    """The addresses of code and data. A patcher adds its segments after the one with `.bss`."""
    segments = contents.image.loaded
    zeroed = [number for number, part in enumerate(segments) if part.memory_size > part.file_size]
    linked = segments[: zeroed[-1] + 1] if zeroed else segments
    # The headers, notes and symbol tables come before the relocations.
    tables = [contents.dynamic[tag] for tag in ("DT_RELA", "DT_REL", "DT_JMPREL")]
    start = min(filter(None, tables), default=0)
    return [range(max(part.address, start), part.address + part.file_size) for part in linked]


def _rewritable(contents: Contents) -> list[range]:
    dynamic = (part for part in contents.image.segments if part.kind == "PT_DYNAMIC")
    holes = [range(part.address, part.address + part.file_size) for part in dynamic]
    return [*holes, contents.dynamic.addresses("DT_STRTAB", "DT_STRSZ")]
