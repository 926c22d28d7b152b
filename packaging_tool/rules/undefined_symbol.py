"""A strong reference, or a symbol version, that nothing in scope provides."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from packaging_tool.analysis import mismatches
from packaging_tool.analysis.advice import can_change
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import FailedLoad, failed_loads
from packaging_tool.analysis.problem import Problem, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.wording import some, some_symbols
from packaging_tool.elf.names import common
from packaging_tool.inputs.model import Binary, Role
from packaging_tool.known.catalogue import library_of
from packaging_tool.known.system import pythons_exporting
from packaging_tool.model.loader.objects import LoadedObject, Refusal
from packaging_tool.model.scenarios.failures import is_only_called, is_shadowed

RULE = Rule("undefined-symbol", can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.VERSION, Refusal.SYMBOL):
        failure = load.failure
        is_real = load.scenario.is_recorded or context.scenarios.environment.system
        if is_shadowed(load.refused) or not (failure.file.is_given or is_real):
            continue
        if failure.refusal is Refusal.VERSION:
            yield _missing_version(load, failure.names)
        elif not _is_imported_too_early(load):
            yield _missing_symbols(load, failure.names)


def _is_imported_too_early(load: FailedLoad) -> bool:
    """Whether the user may be meant to import it only after code that makes its provider global.

    Until its package's imports are followed, it is not known whether they come in that order.
    """
    scenarios, scenario, refused = load.context.scenarios, load.scenario, load.refused
    if refused.site or not scenario.python or scenarios.is_fixed or not scenarios.follows_imports:
        return False
    ways = (way for holder in refused.failure.others for way in scenarios.exposing(holder))
    return any(way.python for way in ways)


def _missing_symbols(load: FailedLoad, names: Sequence[str]) -> Problem:
    context, failure, loaded = load.context, load.failure, load.refused.loaded
    file, symbols, library = failure.file, some_symbols(names), library_of(names[0])
    hiders = [
        other for other in loaded.scope if other is not file and context.copy_in(other, library)
    ]
    files = {file: f"refers to {symbols}"}
    provider = _named_provider(loaded, names)
    systems = [need for need in loaded.needs.files if need.role is Role.MACHINE]
    if hidden := _hidden_by_the_variable(load, names):
        fix = _take_it_off_the_variable(*hidden)
        files |= {hidden[0]: "is found through LD_LIBRARY_PATH, and lacks it", hidden[1]: "has it"}
    elif provider:
        fix = f"ship or require the release of {provider} that {file} was linked against"
        files[provider] = "is named by the symbol's version, and lacks it"
    elif impostors := [need for need in loaded.needs.files if need.is_given and not file.is_given]:
        fix = f"give {impostors[0]} a SONAME of its own, or leave it out of its wheel"
        files[impostors[0]] = f"stands in for the system's {impostors[0].elf.soname}"
    elif exporters := pythons_exporting().get(names[0]):
        fix = (
            f"stop using {names[0]}, which only {_python_range(exporters)} exports; if Cython or "
            "another generator wrote the call, run a release of it that knows this Python"
        )
    elif context.scenarios.environment.system and systems and not failure.others:
        fix = f"install a release of the system's {some(systems)} that has it"
    elif failure.others:
        fix = f"link {file} against {failure.others[0]}"
    elif hiders and can_change(hiders[0]) and not hiders[0].elf.is_program:
        fix = f"export {symbols} from {hiders[0]}: add what is borrowed to its version script"
        files[hiders[0]] = f"holds {context.copy_in(hiders[0], library)}, but does not export this"
    else:
        fix = f"link {file} against the library or the object that defines it"
    python, doubts = load.scenario.python, []
    if is_only_called(load.refused):
        doubts.append(Doubt("it is called: a function is looked up at its first call"))
    elif failure.only_if and python and python.lenders and not hiders:
        doubts.append(Doubt(f"{python.lenders[0]} does not provide it", is_remote=True))
        if context.scenarios.environment.absent_dependencies(file.distribution):
            fix = "audit it beside its dependencies, with `--with-dependencies`"
    problem = load.problem(
        RULE, what=f"undefined symbol {symbols}", fix=fix, files=files, only_if=doubts
    )
    problem = replace(
        problem,
        names=names,
        narrowed=partial(_missing_symbols, load),
        library=library,
        cause=(file.distribution, library, provider or (hiders[0] if hiders else loaded.root)),
    )
    mismatch = None if hidden else mismatches.of_symbols(load, names)
    return mismatches.as_a_mismatch(load, problem, mismatch) if mismatch else problem


def _python_range(tags: Sequence[str]) -> str:
    first, last = (f"{tag[2]}.{tag[3:].removesuffix('t')}" for tag in (tags[0], tags[-1]))
    kind = "free-threaded Python" if all(tag.endswith("t") for tag in tags) else "Python"
    return f"{kind} {first}" if first == last else f"{kind} {first} to {last}"


def _named_provider(loaded: LoadedObject, names: Sequence[str]) -> Binary | None:
    symbols = loaded.file.symbols
    versions = {symbols.reference(name).version for name in names if symbols.refers_to(name)}
    for name, wanted in loaded.file.elf.needed_versions.items():
        if not wanted.isdisjoint(versions):
            return loaded.needs.found.get(name)
    return None


def _missing_version(load: FailedLoad, names: Sequence[str]) -> Problem:
    file, (need,), versions = load.failure.file, load.failure.others, some(names)
    if need.elf.has_version_table:
        verb, what = "fail", f"version {versions} is not found in {need}"
    else:
        verb, what = "abort", f"{load.failure.message}, as {need} has no symbol versions"
    if hidden := _hidden_by_the_variable(load, names):
        fix = _take_it_off_the_variable(*hidden)
    elif need.is_given:
        fix = (
            f"ship the build of {need} that {file} was linked against, or link it against this one"
        )
    else:
        fix = f"install a newer {need}, or a build of {file} for an older system"
    files = {file: f"needs version {versions}", need: "does not define it"}
    problem = load.problem(RULE, verb=verb, what=what, fix=fix, files=files)
    problem = replace(problem, names=names, narrowed=partial(_missing_version, load), cause=need)
    mismatch = None if hidden else mismatches.of_versions(load, what)
    return mismatches.as_a_mismatch(load, problem, mismatch) if mismatch else problem


def _hidden_by_the_variable(load: FailedLoad, names: Sequence[str]) -> tuple[Binary, Binary] | None:
    """A library that LD_LIBRARY_PATH leads to, and the copy behind it that has what is wanted."""
    loaded, search = load.refused.loaded, load.context.scenarios.search
    for name, used in loaded.needs.found.items():
        own = search.without_the_variable(name, loaded.file)
        if not own or own.path == used.path or not search.is_on_the_variable(used, loaded.file):
            continue
        if common(names, own.symbols.exports) or not own.elf.defined_versions.isdisjoint(names):
            return used, own
    return None


def _take_it_off_the_variable(used: Binary, own: Binary) -> str:
    folder = used.path.parent if used.path and used.is_given else used.name.rpartition("/")[0]
    return f"take {folder} out of LD_LIBRARY_PATH, which is searched before the folder of {own}"
