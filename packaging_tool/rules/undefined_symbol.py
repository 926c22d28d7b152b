"""A strong reference, or a symbol version, that nothing in scope provides."""

from collections.abc import Iterator

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import some, some_symbols
from packaging_tool.elf.names import common
from packaging_tool.elf.symbols import WEAK
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known import system
from packaging_tool.known.catalogue import library_of
from packaging_tool.model.loader.process import LoadedObject
from packaging_tool.model.python.events import Reason
from packaging_tool.model.scenarios.scenario import Scenario

from .soname_clash import missing_versions


def check(context: Context) -> Iterator[Clash]:
    for scenario, loaded in context.loads:
        if not loaded.file.is_given:
            continue
        shadowed = {shadowed.name for shadowed in loaded.needs.shadowed}
        for name, need in loaded.needs.found.items():
            versions = missing_versions(context, loaded.file, name, need)
            if versions and name not in shadowed:
                yield _missing_version(scenario, loaded.file, need, versions)
                break
        else:
            names = _unprovided(context, scenario, loaded)
            if names and _is_all_known(scenario, loaded):
                yield from _missing_symbols(context, scenario, loaded, names)


def _unprovided(context: Context, scenario: Scenario, loaded: LoadedObject) -> list[str]:
    symbols = loaded.file.symbols
    from_the_system = {
        version
        for name, versions in loaded.file.elf.needed_versions.items()
        for version in versions
        if system.is_system_library(name)
    }
    names = []
    unresolved = loaded.bindings.unresolved
    for name in system.not_from_python(unresolved) if scenario.python else unresolved:
        reference = symbols.reference(name)
        # A system's library is as new as the wheel needs.
        if reference.binding != WEAK and reference.version not in from_the_system:
            names.append(name)
    if names and context.uses_musl:
        names = list(set(names) - common(names, system.system_library(system.MUSL).symbols.exports))
    in_scope = {file.elf.soname for file in loaded.scope if not file.elf.contents} if names else ()
    return sorted(name for name in names if not _may_be_newer(name, set(in_scope)))


def _may_be_newer(name: str, sonames: set[str]) -> bool:
    """Whether a later release of a system library that is in scope may well have it."""
    library = library_of(name)
    return bool(library and library.system and library.system.soname in sonames)


def _is_all_known(scenario: Scenario, loaded: LoadedObject) -> bool:
    """Whether we have the symbols of every file in scope, and those are the ones meant."""
    for file in loaded.scope:
        needs = scenario.process.objects[file].needs if file in scenario.process.objects else None
        if not file.elf.contents and not file.symbols.exports:
            return False
        if needs and needs.missing:
            return False
        if needs and any(
            common(loaded.bindings.unresolved, shadowed.wanted.symbols.exports)
            for shadowed in needs.shadowed
        ):
            return False
    return True


def _missing_symbols(
    context: Context, scenario: Scenario, loaded: LoadedObject, names: list[str]
) -> Iterator[Clash]:
    file = loaded.file
    holders = [file for file in context.files if common(names, file.symbols.exports)]
    opening = scenario.opened.get(loaded.root)
    # The user may be meant to import it only after the code that makes its provider global.
    is_by_the_user = opening and not opening.site and scenario.python
    exposing = (scenario for holder in holders for scenario in context.scenarios.exposing(holder))
    if (
        is_by_the_user
        and not context.scenarios.is_fixed
        and any(scenario.python for scenario in exposing)
    ):
        return
    severity, doubt = _severity(context, scenario, loaded, names, holders)
    steps, symbols = scenario.told(file), some_symbols(names)
    if loaded.is_lazy and file.symbols.only_called.issuperset(names):
        headline = f"after {steps}, a call of {symbols} will fail: it is an undefined symbol"
        severity = min(severity, Severity.WARNING, key=lambda level: level.rank)
    else:
        headline = f"{steps} fails: undefined symbol {symbols}{doubt}"
    library = library_of(names[0])
    hiders = [
        other for other in loaded.scope if other is not file and context.copy_in(other, library)
    ]
    files = {file: f"refers to {symbols}"}
    if holders:
        fix = f"link {file} against {holders[0]}"
    elif hiders and hiders[0].role is Role.MAIN and not hiders[0].elf.is_program:
        fix = f"export {symbols} from {hiders[0]}: add what is borrowed to its version script"
        files[hiders[0]] = f"holds {context.copy_in(hiders[0], library)}, but does not export this"
    else:
        fix = f"link {file} against the library or the object that defines it"
    cause = file.distribution, library, severity, hiders[0] if hiders else loaded.root
    yield Clash(
        severity=severity,
        headline=headline,
        fix=fix,
        files=files,
        cause=cause,
        names=names,
        library=library,
        scenario=scenario,
    )


def _severity(
    context: Context,
    scenario: Scenario,
    loaded: LoadedObject,
    names: list[str],
    holders: list[Binary],
) -> tuple[Severity, str]:
    """The severity, and a clause on who else might provide the symbols."""
    if scenario.uncertainty and scenario.uncertainty.reason is Reason.NO_LOADER:
        return Severity.NOTE, ""  # a plugin relies on whatever loads it
    if not scenario.python:
        return Severity.ERROR, ""
    for soname in system.PYTHON_MAY_LINK:
        provided = common(names, system.system_library(soname).symbols.exports)
        if len(provided) == len(names):
            return Severity.WARNING, f", unless that Python has loaded {soname}"
    if scenario.python.outsider and not any(
        context.copy_in(f, library_of(names[0])) for f in loaded.scope
    ):
        return (
            Severity.NOTE,
            f", unless {scenario.python.outsider} makes it global; pass that with `--with`",
        )
    earlier = (
        file for file in scenario.process.objects if file.is_given and file is not loaded.file
    )
    opener = next((file for file in earlier if "dlopen" in file.symbols.imports), None)
    if holders and opener:
        return Severity.WARNING, f", unless {opener} has loaded it globally from native code"
    return Severity.ERROR, ""


def _missing_version(scenario: Scenario, file: Binary, need: Binary, versions: list[str]) -> Clash:
    return Clash(
        severity=Severity.ERROR,
        headline=f"{scenario.told(file, need)} fails: version {some(versions)} is not "
        f"found in {need}",
        fix=f"ship the build of {need} that {file} was linked against, or link it against this one",
        files={file: f"needs version {some(versions)}", need: "does not define it"},
        cause=need,
        names=versions,
        scenario=scenario,
    )


RULE = Rule("undefined-symbol", check, can_be_confirmed=True)
