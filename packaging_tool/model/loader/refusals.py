"""Why the loader would refuse a file that it has found."""

from collections.abc import Callable, Iterator, Mapping

from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import WEAK
from packaging_tool.inputs.model import Binary
from packaging_tool.known import system

from .objects import Failure, LoadedObject, Refusal

# The symbol versions that a dependency defines, given its needed name and the file that needs it.
VersionsIn = Callable[[Binary, str, Binary], frozenset[str]]
_Objects = Mapping[Binary, LoadedObject]
NO_VERSION_TABLE = "Inconsistency detected by ld.so: check_match: Assertion failed"
NOT_FOUND = "cannot open shared object file"


def failures_of(
    loaded: LoadedObject, objects: _Objects, versions_in: VersionsIn, musl: bool, is_start: bool
) -> Iterator[Failure]:
    file = loaded.file
    if file.elf.defect == NOT_FOUND:
        yield Failure(Refusal.MISSING, file, (file.file_name,), message=NOT_FOUND)
        return
    if file.elf.defect and not is_start:
        yield Failure(Refusal.UNLOADABLE, file, message=file.elf.defect)
        return
    if not file.elf.contents:
        return
    for name in loaded.needs.missing:
        yield Failure(Refusal.MISSING, file, (name,), message=NOT_FOUND)
    if file.elf.wants_executable_stack and not is_start and not musl:
        yield Failure(Refusal.STACK, file, message="cannot enable executable stack")
    versions = [] if musl else list(_missing_versions(loaded, versions_in))
    yield from versions
    if not versions and (names := _undefined(loaded, objects, musl)):
        yield Failure(Refusal.SYMBOL, file, names, message="undefined symbol")


def _missing_versions(loaded: LoadedObject, versions_in: VersionsIn) -> Iterator[Failure]:
    file = loaded.file
    for name, wanted in file.elf.needed_versions.items():
        need = loaded.needs.found.get(name)
        if not need:
            continue
        defined = versions_in(need, name, file)
        if defined and (versions := tuple(sorted(wanted - defined))):
            yield Failure(
                Refusal.VERSION, file, versions, (need,), f"version {versions[0]} not found"
            )
        elif not need.elf.has_version_table:
            bound = common(loaded.bindings.foreign.get(need, ()), file.symbols.imports)
            if used := wanted & {file.symbols.reference(symbol).version for symbol in bound}:
                yield Failure(Refusal.VERSION, file, tuple(sorted(used)), (need,), NO_VERSION_TABLE)


def _undefined(loaded: LoadedObject, objects: _Objects, musl: bool) -> tuple[str, ...]:
    """The strong references that nothing in scope provides, or could in another release."""
    file = loaded.file
    providers = {
        version: loaded.needs.found.get(name)
        for name, versions in file.elf.needed_versions.items()
        for version in versions
    }
    named, unnamed = [], []
    for name in system.not_from_python(loaded.bindings.unresolved):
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
    elf = loaded.file.elf
    return not loaded.needs.missing and (elf.is_program or not elf.defect)
