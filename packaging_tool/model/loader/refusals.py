"""Why the loader would refuse a file that it has found."""

from collections.abc import Iterator, Mapping

from packaging_tool.elf.file import ABSENT
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import WEAK
from packaging_tool.inputs.model import Binary
from packaging_tool.known import system

from .defects import objection_to
from .objects import Failure, LoadedObject, Refusal
from .search import Search

_Objects = Mapping[Binary, LoadedObject]
_NO_VERSION_TABLE = "Inconsistency detected by ld.so: check_match: Assertion failed"


def failures_of(
    loaded: LoadedObject, objects: _Objects, search: Search, musl: bool, is_start: bool
) -> Iterator[Failure]:
    file = loaded.file
    if file.elf.defect == ABSENT:
        yield Failure(Refusal.MISSING, file, (file.file_name,), message=ABSENT.message)
        return
    if objection := objection_to(file.elf, search.system_of(file), musl, is_start):
        fault, message, where, doubt = objection
        yield Failure(
            Refusal.UNLOADABLE, file, message=message, only_if=doubt, where=where, fault=fault
        )
        if not doubt and not where:
            return
    if not file.elf.contents:
        return
    for name in loaded.needs.missing:
        yield Failure(Refusal.MISSING, file, (name,), message=ABSENT.message)
    if file.elf.wants_executable_stack and not is_start and not musl:
        yield Failure(
            Refusal.STACK,
            file,
            message="cannot enable executable stack",
            where="on glibc 2.41 and later",
        )
    versions = [] if musl else list(_missing_versions(loaded, search))
    yield from versions
    if not versions and (names := _undefined(loaded, objects, search, musl)):
        yield Failure(Refusal.SYMBOL, file, names, message="undefined symbol")


def _missing_versions(loaded: LoadedObject, search: Search) -> Iterator[Failure]:
    file = loaded.file
    for name, wanted in file.elf.needed_versions.items():
        need = loaded.needs.found.get(name)
        if not need:
            continue
        defined = search.versions_in(need, name, file)
        if defined and (versions := tuple(sorted(wanted - defined))):
            yield Failure(
                Refusal.VERSION, file, versions, (need,), f"version {versions[0]} not found"
            )
        elif not need.elf.has_version_table:
            bound = common(loaded.bindings.foreign.get(need, ()), file.symbols.imports)
            if used := wanted & {file.symbols.reference(symbol).version for symbol in bound}:
                yield Failure(
                    Refusal.VERSION,
                    file,
                    tuple(sorted(used)),
                    (need,),
                    _NO_VERSION_TABLE,
                    where="before glibc 2.41",
                )


def _undefined(
    loaded: LoadedObject, objects: _Objects, search: Search, musl: bool
) -> tuple[str, ...]:
    """The strong references that nothing in scope provides, or could in another release."""
    file = loaded.file
    providers = {
        version: loaded.needs.found.get(name)
        for name, versions in file.elf.needed_versions.items()
        for version in versions
    }
    named, unnamed = [], []
    for name in loaded.bindings.unresolved:
        if system.is_from_python(name) and not search.python_lacks(name):
            continue
        reference = file.symbols.reference(name)
        if reference.binding == WEAK:
            continue
        if reference.version not in providers:
            unnamed.append(name)
        elif (provider := providers[reference.version]) and provider.elf.contents:
            named.append(name)  # whereas a system's library is as new as the wheel needs
    if unnamed and all(map(_is_known, filter(None, map(objects.get, loaded.scope)))):
        sonames = [other.elf.soname for other in loaded.scope if not other.elf.contents]
        if musl:
            sonames.append(system.MUSL)
        in_musl = system.system_library(system.MUSL).symbols.exports if musl else ()
        for name in unnamed:
            if name not in in_musl and not any(
                system.may_define(soname, name) for soname in sonames
            ):
                named.append(name)
    return tuple(sorted(named))


def _is_known(loaded: LoadedObject) -> bool:
    return not loaded.needs.missing and not loaded.file.elf.defect
