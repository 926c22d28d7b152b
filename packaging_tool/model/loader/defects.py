"""What the loader holds against a file's own headers and tables, whatever else is loaded."""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.evidence import Doubt
from packaging_tool.elf.file import DF_1_NOOPEN, DF_1_PIE, ElfFile, Fault
from packaging_tool.elf.image import PAGE, Image
from packaging_tool.inputs.systems import System

_LARGE_PAGE = 64 << 10
_WITH_LARGE_PAGES = ("EM_AARCH64", "EM_PPC64")  # machines on which some kernels use them
_OS_ABIS = {0: 0, 3: 3}  # with the highest ABI version of each
_FIRST_IGNORING_ALIGNMENT = (2, 35)
_FIRST_GLIBC_WITH_RELR, _FIRST_MUSL_WITH_RELR = (2, 36), (1, 2, 4)
_FIRST_CHECKING_THE_CPU = (2, 33)
_FIRST_WITH_READ_ONLY_DYNAMIC = (2, 35)
_ALWAYS_READ_ONLY_DYNAMIC = ("EM_MIPS", "EM_RISCV")
_RELR_VERSION = "GLIBC_ABI_DT_RELR"
_ANDROID_TABLES = ("DT_ANDROID_REL", "DT_ANDROID_RELA", "DT_ANDROID_RELR")
_RELA_BYTES = 24
_ISA_NEEDED = 0xC0008002  # GNU_PROPERTY_X86_ISA_1_NEEDED
# The relocation types that both loaders know, and those that only glibc's does.
_RELOCATION_TYPES = {
    "EM_X86_64": ({0, 1, 2, 5, 6, 7, 8, 16, 17, 18, 36}, {10, 32, 33, 37, 38}),
    "EM_AARCH64": ({0, 257, *range(1024, 1032)}, {258, 1032}),
}


class Objection(NamedTuple):
    """Why a loader refuses a file or crashes on it, and which loaders do."""

    fault: Fault
    message: str
    where: str = ""  # as in "before glibc 2.36", if later ones do not
    doubt: Doubt | None = None


@functools.lru_cache(maxsize=1 << 14)
def objection_to(elf: ElfFile, system: System, musl: bool, is_start: bool) -> Objection | None:
    """The surest one. `is_start` says that the file is loaded with a program."""
    if elf.defect:
        return Objection(elf.defect.fault, elf.defect.message)
    if not elf.contents:
        return None
    checks = [_of_the_layout(elf, system, musl), _of_the_relocations(elf, system, musl)]
    if not musl:  # which reads next to nothing of the header
        checks += [_of_the_header(elf, is_start), _of_the_cpu(elf, system)]
        checks.append(_of_the_dynamic_section(elf.mapped.image, system))
    found = itertools.chain(*checks)
    return min(found, key=lambda each: (bool(each.doubt), bool(each.where)), default=None)


def _of_the_header(elf: ElfFile, is_start: bool) -> Iterator[Objection]:
    header, flags = elf.mapped.image.header, elf.mapped.dynamic["DT_FLAGS_1"]
    if elf.is_program and is_start:  # the kernel maps it
        return
    if header.os_abi not in _OS_ABIS:
        yield Objection(Fault.NOT_FOR_DLOPEN, "ELF file OS ABI invalid")
    elif header.abi_version > _OS_ABIS[header.os_abi]:
        yield Objection(Fault.DAMAGED, "ELF file ABI version invalid")
    if any(header.padding):
        yield Objection(Fault.DAMAGED, "nonzero padding in e_ident")
    if header.version != 1:
        yield Objection(Fault.DAMAGED, "ELF file version does not match current one")
    if header.kind == "ET_EXEC":
        yield Objection(Fault.NOT_FOR_DLOPEN, "cannot dynamically load executable")
    if flags & DF_1_PIE:
        message = "cannot dynamically load position-independent executable"
        yield Objection(Fault.NOT_FOR_DLOPEN, message)
    if flags & DF_1_NOOPEN and not is_start:
        yield Objection(Fault.NOT_FOR_DLOPEN, "shared object cannot be dlopen()ed")


def _of_the_layout(elf: ElfFile, system: System, musl: bool) -> Iterator[Objection]:
    image, start = elf.mapped.image, elf.mapped.dynamic["DT_INIT"]
    if _is_misaligned(image, PAGE):
        yield Objection(Fault.MISALIGNED, "ELF load command address/offset not page-aligned")
    if start and not image.offset(start):
        yield Objection(Fault.DAMAGED, "its DT_INIT lies outside the file")
    if _code_is_mapped_over(image, PAGE):
        yield Objection(Fault.SMALL_PAGES, "its code shares a page with a later segment")
    checks_alignment = not musl and system.may_be_before(_FIRST_IGNORING_ALIGNMENT)
    if checks_alignment and any(segment.alignment % PAGE for segment in image.loaded):
        message = "ELF load command alignment not page-aligned"
        yield Objection(Fault.SMALL_PAGES, message, "before glibc 2.35")
    if image.header.machine in _WITH_LARGE_PAGES:
        is_small = any(segment.alignment % _LARGE_PAGE for segment in image.loaded)
        is_unfit = _is_misaligned(image, _LARGE_PAGE) or _code_is_mapped_over(image, _LARGE_PAGE)
        if is_unfit or (checks_alignment and is_small):
            condition = "the kernel has pages of 64 KiB, as that of many a server has"
            doubt = Doubt(condition, is_remote=system.is_known)
            yield Objection(Fault.SMALL_PAGES, "it is laid out for smaller pages", doubt=doubt)


def _of_the_dynamic_section(image: Image, system: System) -> Iterator[Objection]:
    dynamic = image.segment("PT_DYNAMIC")
    if not dynamic or image.header.machine in _ALWAYS_READ_ONLY_DYNAMIC:
        return
    is_writable = any(part.writable and part.holds(dynamic.address) for part in image.loaded)
    if not is_writable and system.may_be_before(_FIRST_WITH_READ_ONLY_DYNAMIC):
        message = "the loader crashes as it writes to the read-only dynamic section"
        yield Objection(Fault.NOT_FOR_DLOPEN, message, "before glibc 2.35")


def _is_misaligned(image: Image, page: int) -> bool:
    return any((segment.address - segment.offset) % page for segment in image.loaded)


def _code_is_mapped_over(image: Image, page: int) -> bool:
    """Whether a page of code loses its right to run when the next segment is mapped."""
    return any(
        first.executable
        and not second.executable
        and (first.address + first.memory_size - 1) // page == second.address // page
        for first, second in itertools.pairwise(image.loaded)
    )


def _of_the_relocations(elf: ElfFile, system: System, musl: bool) -> Iterator[Objection]:
    image, dynamic = elf.mapped.image, elf.mapped.dynamic
    if elf.last_relocated >= max(part.address + part.memory_size for part in image.loaded):
        yield Objection(Fault.DAMAGED, "a relocation lies outside the file")
    if any(tag in dynamic for tag in _ANDROID_TABLES):
        yield Objection(Fault.RELOCATIONS, "its relocations are packed for Android, and skipped")
    if "DT_RELR" in dynamic:
        yield from _of_packed_relocations(elf, system, musl)
    if image.header.machine not in _RELOCATION_TYPES or image.header.bits != 64:
        return
    known, only_glibcs = _RELOCATION_TYPES[image.header.machine]
    if unknown := elf.relocation_types - known - (set() if musl else only_glibcs):
        fault = Fault.RELOCATIONS if unknown <= only_glibcs else Fault.DAMAGED
        yield Objection(fault, f"unsupported relocation type {min(unknown)}")
    if not musl and "DT_RELA" in dynamic and dynamic["DT_RELAENT"] != _RELA_BYTES:
        yield Objection(Fault.DAMAGED, "its DT_RELAENT is not the size of a relocation")
    if not musl and dynamic["DT_RELSZ"]:
        yield Objection(Fault.RELOCATIONS, "its relocations are REL, and glibc reads only RELA")


def _of_packed_relocations(elf: ElfFile, system: System, musl: bool) -> Iterator[Objection]:
    if any(_RELR_VERSION in versions for versions in elf.needed_versions.values()):
        return  # a loader that lacks the version says so
    first = _FIRST_MUSL_WITH_RELR if musl else _FIRST_GLIBC_WITH_RELR
    if not musl and elf.uses_glibc and elf.needed_versions and system.may_be_from(first):
        yield Objection(Fault.RELOCATIONS, f"DT_RELR without {_RELR_VERSION} dependency")
    if system.may_be_before(first):
        where = f"before {'musl' if musl else 'glibc'} {'.'.join(map(str, first))}"
        doubt = None
        if musl and system.oldest == first[:2]:  # a tag cannot name a patch level
            doubt = Doubt("it is used on so old a musl", is_remote=True)
        yield Objection(Fault.RELOCATIONS, "its packed relocations are skipped", where, doubt)


def _of_the_cpu(elf: ElfFile, system: System) -> Iterator[Objection]:
    image = elf.mapped.image
    note = image.segment("PT_GNU_PROPERTY")
    if not note or image.header.machine != "EM_X86_64":
        return
    data = image.peek(note.address, min(note.file_size, PAGE))[16:]  # after the note's header
    while len(data) >= 12:
        kind, size, levels = struct.unpack_from("<III", data)
        level = levels.bit_length()
        if kind == _ISA_NEEDED and level > 1 and system.may_be_from(_FIRST_CHECKING_THE_CPU):
            # Some distributions are built for the second level themselves.
            is_remote = system.is_known or level == 2
            doubt = Doubt(f"the CPU is older than x86-64-v{level}", is_remote=is_remote)
            yield Objection(Fault.NEWER_CPU, "CPU ISA level is lower than required", doubt=doubt)
        data = data[8 + size + -size % 8 :]
