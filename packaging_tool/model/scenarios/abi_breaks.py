"""Files built for a release of a package's C API that a later release no longer serves."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from packaging_tool.base.evidence import Doubt
from packaging_tool.elf.file import ElfFile
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import AbiBreak, libraries
from packaging_tool.model.loader.objects import Failure, Refusal


class OldBuild(NamedTuple):
    """What a file's strings say of the API that it was built for."""

    change: AbiBreak
    fails_at_import: bool


def old_builds(file: Binary) -> list[OldBuild]:
    return [
        OldBuild(change, at_import and not file.elf.is_program)
        for change, at_import in _by_its_strings(file.elf)
        if file.distribution != change.distribution
    ]


@functools.lru_cache(maxsize=1 << 14)
def _by_its_strings(elf: ElfFile) -> list[OldBuild]:
    found = []
    for change in filter(None, (library.abi_break for library in libraries().values())):
        if change.imports not in elf.symbols.imports or not elf.has_text(change.table):
            continue
        if any(map(elf.has_text, change.old_texts)) and not elf.has_text(change.new_text):
            found.append(OldBuild(change, any(map(elf.has_text, change.fetches_at_import))))
    return found


def abi_failures(file: Binary, environment: Environment) -> Iterator[Failure]:
    for change, fails_at_import in old_builds(file) if file.is_given else ():
        installed = environment.distributions.get(change.distribution)
        major = installed.version.partition(".")[0] if installed else ""
        if not major.isdecimal() or int(major) < int(change.first):
            continue
        own = (other for other in environment.binaries if other.distribution == change.distribution)
        yield Failure(
            Refusal.OLD_ABI,
            file,
            (change.distribution,),
            tuple(other for other in own if other.module_name == change.provider),
            change.message,
            only_if=None if fails_at_import else Doubt(f"it uses {change.distribution}'s C API"),
        )
