"""A strong reference, or a symbol version, that nothing in scope provides."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_load, failed_loads
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import some, some_symbols
from packaging_tool.inputs.model import Binary
from packaging_tool.known.catalogue import library_of
from packaging_tool.model.loader.objects import LoadedObject, Refusal
from packaging_tool.model.loader.refusals import NO_VERSION_TABLE
from packaging_tool.model.scenarios.failures import is_only_called, is_shadowed
from packaging_tool.model.scenarios.scenario import Refused, Scenario


def check(context: Context) -> Iterator[Clash]:
    for scenario, refused in failed_loads(context, Refusal.VERSION, Refusal.SYMBOL):
        if is_shadowed(refused) or not (refused.failure.file.is_given or scenario.is_recorded):
            continue
        if refused.failure.refusal is Refusal.VERSION:
            yield _missing_version(context, scenario, refused)
        elif not _is_imported_too_early(context, scenario, refused):
            yield _missing_symbols(context, scenario, refused)


def _is_imported_too_early(context: Context, scenario: Scenario, refused: Refused) -> bool:
    """The user may be meant to import it only after the code that makes its provider global.

    Until its package's imports are followed, it is not known whether they come in that order.
    """
    scenarios = context.scenarios
    if refused.site or not scenario.python or scenarios.is_fixed or not scenarios.follows_imports:
        return False
    ways = (way for holder in refused.failure.others for way in scenarios.exposing(holder))
    return any(way.python for way in ways)


def _missing_symbols(context: Context, scenario: Scenario, refused: Refused) -> Clash:
    failure, loaded = refused.failure, refused.loaded
    file, symbols, library = failure.file, some_symbols(failure.names), library_of(failure.names[0])
    hiders = [
        other for other in loaded.scope if other is not file and context.copy_in(other, library)
    ]
    files = {file: f"refers to {symbols}"}
    if provider := _named_provider(loaded, failure.names):
        fix = f"ship or require the release of {provider} that {file} was linked against"
        files[provider] = "is named by the symbol's version, and lacks it"
    elif impostors := [need for need in loaded.needs.files if need.is_given and not file.is_given]:
        fix = f"give {impostors[0]} a SONAME of its own, or leave it out of its wheel"
        files[impostors[0]] = f"stands in for the system's {impostors[0].elf.soname}"
    elif failure.others:
        fix = f"link {file} against {failure.others[0]}"
    elif hiders and can_change(hiders[0]) and not hiders[0].elf.is_program:
        fix = f"export {symbols} from {hiders[0]}: add what is borrowed to its version script"
        files[hiders[0]] = f"holds {context.copy_in(hiders[0], library)}, but does not export this"
    else:
        fix = f"link {file} against the library or the object that defines it"
    severity, verb = Severity.ERROR, "fails"
    if is_only_called(refused):
        severity, verb = Severity.WARNING, "fails at the first such call"
    elif failure.unless and scenario.python and scenario.python.outsider and not hiders:
        severity = Severity.NOTE
        if context.scenarios.environment.absent_dependencies(file.distribution):
            fix = "audit it beside its dependencies, with `--with-dependencies`"
    problem = f"undefined symbol {symbols}"
    clash = failed_load(
        context,
        scenario,
        refused,
        verb=verb,
        problem=problem,
        fix=fix,
        files=files,
        severity=severity,
    )
    culprit = provider or (hiders[0] if hiders else loaded.root)
    return replace(clash, library=library, cause=(file.distribution, library, culprit))


def _named_provider(loaded: LoadedObject, names: Sequence[str]) -> Binary | None:
    symbols = loaded.file.symbols
    versions = {symbols.reference(name).version for name in names if symbols.refers_to(name)}
    for name, wanted in loaded.file.elf.needed_versions.items():
        if not wanted.isdisjoint(versions):
            return loaded.needs.found.get(name)
    return None


def _missing_version(context: Context, scenario: Scenario, refused: Refused) -> Clash:
    failure = refused.failure
    file, (need,), versions = failure.file, failure.others, some(failure.names)
    if failure.message == NO_VERSION_TABLE:
        verb, problem = (
            "aborts before glibc 2.41",
            f"{NO_VERSION_TABLE}, as {need} has no symbol versions",
        )
    else:
        verb, problem = "fails", f"version {versions} is not found in {need}"
    if need.is_given:
        fix = (
            f"ship the build of {need} that {file} was linked against, or link it against this one"
        )
    else:
        fix = f"install a newer {need}, or a build of {file} for an older system"
    files = {file: f"needs version {versions}", need: "does not define it"}
    clash = failed_load(
        context, scenario, refused, verb=verb, problem=problem, fix=fix, files=files
    )
    return replace(clash, cause=need)


RULE = Rule("undefined-symbol", check, can_be_confirmed=True)
