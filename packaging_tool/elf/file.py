"""One loadable ELF file."""

import enum
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from .dynamic import Dynamic
from .header import HEADER_BYTES, MAGIC, Header, MalformedElfError, Segment, read_header
from .image import PAGE, Image
from .names import ReadNames
from .relocations import Relocations
from .symbols import Symbol, Symbols, read_dynamic_symbols

_DF_SYMBOLIC, _DF_BIND_NOW = 0x2, 0x8
DF_1_NOOPEN, _DF_1_NODEFLIB, DF_1_PIE = 0x40, 0x800, 0x08000000
# On the others, a file without `PT_GNU_STACK` is taken to need an executable stack.
_STACK_OFF_BY_DEFAULT = {"EM_AARCH64", "EM_PPC64", "EM_RISCV", "EM_LOONGARCH"}
# CUDA, Intel GT, AMDGPU and BPF code is loaded by a driver or the kernel.
_DEVICE_MACHINES = {"EM_CUDA", "EM_INTEL205", "EM_INTELGT", "EM_AMDGPU", "EM_BPF"}

_TABLES = (("DT_STRTAB", "DT_STRSZ"), ("DT_RELA", "DT_RELASZ"), ("DT_JMPREL", "DT_PLTRELSZ"))
_LINK_TEXT = re.compile(rb"(?!/)[\w./+-]+\.so(\.\d+)*")


class Fault(enum.Enum):
    """The kinds of thing that keep the loader from opening a file."""

    ABSENT = enum.auto()
    DAMAGED = enum.auto()
    NO_LIBRARY = enum.auto()  # it only has a library's name
    OTHER_MACHINE = enum.auto()
    NOT_FOR_DLOPEN = enum.auto()
    MISALIGNED = enum.auto()
    SMALL_PAGES = enum.auto()
    RELOCATIONS = enum.auto()  # of a form or a type that the loader does not know
    NEWER_CPU = enum.auto()


class Defect(NamedTuple):
    """Why `dlopen` refuses a file."""

    fault: Fault
    message: str  # in the loader's words, if it has any
    is_a_link: bool = False  # a symbolic link to a library, stored as its text

    def __str__(self) -> str:
        return self.message


ABSENT = Defect(Fault.ABSENT, "cannot open shared object file")


@dataclass(eq=False)
class Contents:
    """Code and data, read when a rule first asks."""

    image: Image
    dynamic: Dynamic

    @functools.cached_property
    def relocations(self) -> Relocations:
        return Relocations(self.dynamic)

    def constants(self) -> Iterator[tuple[int, bytes]]:
        return self.image.constants(tuple(self.dynamic.addresses(*tags) for tags in _TABLES))

    def find(self, text: bytes) -> int | None:
        """The address of `text` among the string constants."""
        return self.find_each({text}).get(text)

    def find_each(self, texts: set[bytes]) -> dict[bytes, int]:
        """Likewise for those of several texts that are there, in one pass."""
        found: dict[bytes, int] = {}
        for address, chunk in self.constants():
            for text in texts - found.keys():
                if (position := chunk.find(text)) >= 0:
                    found[text] = address + position
            if len(found) == len(texts):
                break
        return found


@dataclass(eq=False)
class ElfFile:
    """What the loader reads of a file."""

    symbols: Symbols
    soname: str = ""
    needed: tuple[str, ...] = ()
    filtees: tuple[str, ...] = ()  # searched before the file itself
    optional: frozenset[str] = frozenset()  # those filtees that need not exist
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    symbolic: bool = False
    is_program: bool = False
    binds_now: bool = False
    skips_default_folders: bool = False
    wants_executable_stack: bool = False
    has_version_table: bool = True
    tls: Segment | None = None
    defect: Defect | None = None  # of a file that cannot be read as a library at all
    relocation_types: frozenset[int] = frozenset()
    last_relocated: int = 0  # the highest address that a relocation writes to
    uses_musl: bool = False
    uses_glibc: bool = False
    abi: tuple[str, int, str] = ("", 0, "")  # machine, class and byte order
    defined_versions: frozenset[str] = frozenset()
    needed_versions: Mapping[str, set[str]] = field(default_factory=dict)
    contents: Contents | None = None  # None for a system library that is known from data

    @property
    def size(self) -> int:
        return self.contents.image.size if self.contents else 0

    @property
    def mapped(self) -> Contents:
        """The contents, for code that reads them and so is given only real files."""
        if not self.contents:
            raise MalformedElfError(str(self.defect or "it is known only from data"))
        return self.contents

    def has_text(self, text: str) -> bool:
        """Whether the text is among its string constants."""
        return self.contents is not None and self.contents.find(text.encode()) is not None


def is_loadable(header: Header) -> bool:
    """False for objects, core dumps and GPU code."""
    return header.kind in ("ET_DYN", "ET_EXEC") and header.machine not in _DEVICE_MACHINES


def mapped_length(head: bytes) -> int | None:
    """How much of the file the loader maps, if `head` is long enough to tell."""
    header = read_header(head[:HEADER_BYTES])
    table = header.segment_table
    if not is_loadable(header):
        return len(head)
    if table.stop > len(head):
        return None
    segments = header.segments(head[table.start : table.stop])
    return max((segment.offset + segment.file_size + PAGE for segment in segments), default=None)


def open_image(path: Path, size: int) -> Image:
    with path.open("rb") as file:
        header = read_header(file.read(HEADER_BYTES))
        table = header.segment_table if is_loadable(header) else range(0)
        if max(table.stop, header.section_table.stop) > size:
            raise MalformedElfError("it is cut short: its headers point past its end")
        file.seek(table.start)
        segments = tuple(header.segments(file.read(table.stop - table.start)))
    return Image(path, size, header, segments)


def read_elf(path: Path, size: int) -> ElfFile | None:
    """The file's facts, or None if the dynamic loader would never map it."""
    image = open_image(path, size)
    if not is_loadable(image.header):
        return None
    if not image.loaded:
        raise MalformedElfError("it has no loadable segment")
    if not any(segment.file_size for segment in image.segments if segment.kind == "PT_DYNAMIC"):
        is_static_program = image.header.kind == "ET_EXEC" and image.offset(image.header.entry)
        if not is_static_program:
            return None  # debug information, whose segments are left empty
    try:
        return _read_facts(image)
    except MalformedElfError:
        # eu-strip leaves the segments of the original in a debug file.
        kinds = {section.kind for section in image.sections()}
        if {"SHT_SYMTAB", "SHT_NOBITS"} <= kinds and "SHT_DYNAMIC" not in kinds:
            return None
        raise


def _read_facts(image: Image) -> ElfFile:
    if any(segment.offset + segment.file_size > image.size for segment in image.loaded):
        raise MalformedElfError("it is cut short: a segment runs past its end")
    header, dynamic = image.header, Dynamic(image)
    soname = next(iter(dynamic.strings("DT_SONAME")), "")
    needed = dynamic.strings("DT_NEEDED")
    is_program = (
        header.kind == "ET_EXEC"
        or bool(dynamic["DT_FLAGS_1"] & DF_1_PIE)
        or (image.segment("PT_INTERP") is not None and "DT_DEBUG" in dynamic)
    )
    defined_versions = dynamic.defined_versions()
    versions = dict(defined_versions)
    needed_versions: dict[str, set[str]] = {}
    for index, library, version, required in dynamic.needed_versions():
        versions[index] = version
        if required:
            needed_versions.setdefault(library, set()).add(version)
    relocations = Relocations(dynamic)
    return ElfFile(
        read_dynamic_symbols(dynamic, relocations, versions, is_program),
        soname,
        needed,
        filtees=(*dynamic.strings("DT_AUXILIARY"), *dynamic.strings("DT_FILTER")),
        optional=frozenset(dynamic.strings("DT_AUXILIARY")),
        rpath=_folders(dynamic, "DT_RPATH"),
        runpath=_folders(dynamic, "DT_RUNPATH") if "DT_RUNPATH" in dynamic else None,
        symbolic="DT_SYMBOLIC" in dynamic or bool(dynamic["DT_FLAGS"] & _DF_SYMBOLIC),
        is_program=is_program,
        skips_default_folders=bool(dynamic["DT_FLAGS_1"] & _DF_1_NODEFLIB),
        wants_executable_stack=_wants_executable_stack(image),
        has_version_table="DT_VERSYM" in dynamic,
        tls=image.segment("PT_TLS"),
        relocation_types=relocations.types(),
        last_relocated=relocations.last_place(),
        uses_musl=any(name == "libc.so" or name.startswith("libc.musl-") for name in needed),
        uses_glibc="libc.so.6" in needed,
        binds_now=bool(dynamic["DT_FLAGS"] & _DF_BIND_NOW) or "DT_BIND_NOW" in dynamic,
        abi=(header.machine, header.bits, header.order),
        defined_versions=frozenset(defined_versions.values()),
        needed_versions=needed_versions,
        contents=Contents(image, dynamic),
    )


def _wants_executable_stack(image: Image) -> bool:
    stack = image.segment("PT_GNU_STACK")
    return stack.executable if stack else image.header.machine not in _STACK_OFF_BY_DEFAULT


def unreadable_elf(defect: Defect | None) -> ElfFile:
    """Stands for a file of which the loader reads nothing."""
    nothing = ReadNames({})
    return ElfFile(
        Symbols(lambda index, name="": Symbol(name), nothing, nothing, nothing), defect=defect
    )


def for_another_machine(elf: ElfFile) -> ElfFile:
    machine = elf.abi[0].removeprefix("EM_").lower()
    return replace(
        unreadable_elf(Defect(Fault.OTHER_MACHINE, f"it is built for {machine}")), abi=elf.abi
    )


def in_place_of_a_library(head: bytes) -> ElfFile | None:
    """What the loader says of a file that only has a library's name. None for GPU code."""
    if head.startswith(b"version https://git-lfs"):
        return unreadable_elf(Defect(Fault.DAMAGED, "invalid ELF header: it is a Git LFS pointer"))
    if not head:
        return unreadable_elf(Defect(Fault.DAMAGED, "file too short: it is empty"))
    if not head.startswith(MAGIC):
        message = "file too short" if len(head) < HEADER_BYTES else "invalid ELF header"
    elif (header := read_header(head)).machine in _DEVICE_MACHINES:
        return None
    elif is_loadable(header):  # debug information
        message = "object file has no dynamic section"
    else:
        message = "only ET_DYN and ET_EXEC can be loaded"
    return unreadable_elf(Defect(Fault.NO_LIBRARY, message, bool(_LINK_TEXT.fullmatch(head))))


def _folders(dynamic: Dynamic, tag: str) -> tuple[str, ...]:
    return tuple(folder for path in dynamic.strings(tag) for folder in path.split(":") if folder)
