"""Whether a load that the loader refuses in the model could still work in reality."""

import itertools
from collections.abc import Iterator

from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import library_stem
from packaging_tool.elf.names import common
from packaging_tool.inputs.environments import Environment
from packaging_tool.inputs.model import Binary
from packaging_tool.known import system
from packaging_tool.model.loader.objects import Failure, LoadedObject, Refusal

from .scenario import Refused, Scenario


def refusals_among(
    fresh: list[LoadedObject], imported: LoadedObject | None = None
) -> list[Refused]:
    """The failures of one load. Python looks for the entry point of a file that is `imported`."""
    found = [Refused(failure, loaded) for loaded in fresh for failure in loaded.failures]
    if imported and not imported.file.entry_points and not _is_unloadable(imported):
        names = (f"PyInit_{imported.file.module_name}",)
        message = "dynamic module does not define module export function"
        found.append(
            Refused(Failure(Refusal.ENTRY_POINT, imported.file, names, (), message), imported)
        )
    return found


def _is_unloadable(loaded: LoadedObject) -> bool:
    kinds = (failure.refusal for failure in loaded.failures if not failure.only_if)
    return bool(loaded.file.elf.defect) or Refusal.UNLOADABLE in kinds


def with_its_doubt(refused: Refused, scenario: Scenario, environment: Environment) -> Refused:
    """Adds what might provide the library or the symbols, unseen by the model."""
    failure = refused.failure
    if failure.refusal is Refusal.MISSING:
        holders = copies_of(failure, environment)
        condition = _library_doubt(refused, holders, scenario, environment)
    elif failure.refusal is Refusal.SYMBOL:
        holders = tuple(
            file for file in environment.binaries if common(failure.names, file.symbols.exports)
        )
        condition = _symbol_doubt(refused, holders, scenario, environment)
    else:
        return refused
    doubt = Doubt(condition) if condition else None
    python = scenario.python
    return refused._replace(
        failure=failure._replace(others=holders, only_if=doubt),
        follows_an_outsider=bool(python and (python.lenders or python.unsure_load)),
    )


def ends_the_load(refused: Refused, knows_the_order: bool) -> bool:
    """Whether the load fails on every system, so that the scenario should go on without it."""
    failure, loaded = refused.failure, refused.loaded
    if failure.only_if or failure.where or is_only_called(refused):
        return False
    if failure.refusal in (Refusal.VERSION, Refusal.SYMBOL) and is_shadowed(refused):
        return False  # `soname-clash` needs the process as it was when it failed
    if failure.refusal is Refusal.MISSING and not failure.others:
        return False  # the user may have the library, or a dependency that was not passed
    if failure.refusal is Refusal.SYMBOL and failure.others and not refused.site:
        return False  # the user may be meant to import the provider first
    depends_on_the_order = failure.refusal in (Refusal.MISSING, Refusal.SYMBOL)
    return loaded.file.is_given and (knows_the_order or not depends_on_the_order)


def is_only_called(refused: Refused) -> bool:
    """Whether the symbols are looked up only when they are first called."""
    failure, loaded = refused.failure, refused.loaded
    is_lazy = failure.refusal is Refusal.SYMBOL and loaded.is_lazy
    return is_lazy and loaded.file.symbols.only_called.issuperset(failure.names)


def is_shadowed(refused: Refused) -> bool:
    """Whether another library of the same name stands in for the one that has what is wanted."""
    failure = refused.failure
    if failure.refusal is Refusal.VERSION:
        return any(name.used in failure.others for name in refused.loaded.needs.shadowed)
    return any(
        common(failure.names, name.wanted.symbols.exports) for name in refused.loaded.stand_ins
    )


def copies_of(failure: Failure, environment: Environment) -> tuple[Binary, ...]:
    """The distribution's files that are the missing library, under its name or another."""
    name = failure.names[0].rpartition("/")[2]
    own = (
        file
        for file in environment.files.values()
        if file.distribution == failure.file.distribution
    )
    alike = (
        file
        for file in own
        if library_stem(file.file_name) == library_stem(name) or file.elf.soname == name
    )
    copies = [
        file for file in dict.fromkeys(alike) if file is not failure.file and not file.entry_points
    ]
    folders = set(failure.file.location.split("/"))
    return tuple(
        sorted(
            copies,
            key=lambda file: (
                file.file_name != name,
                -len(folders.intersection(file.location.split("/"))),
            ),
        )
    )


def _library_doubt(
    refused: Refused, holders: tuple[Binary, ...], scenario: Scenario, environment: Environment
) -> str:
    failure, python = refused.failure, scenario.python
    if not failure.file.elf.contents:
        return ""
    # On a system that was named, an unknown load can bring only a library that some input has.
    is_elsewhere = failure.file.path and not environment.system
    can_be_loaded = any(holder.elf.contents for holder in holders) or is_elsewhere
    if python and python.unsure_load not in ("", refused.site) and can_be_loaded:
        return f"{python.unsure_load} has not loaded it before"
    if not holders:
        return ""
    for opener in _openers(scenario):
        if opener.elf.has_text(f"{library_stem(failure.names[0])}.so"):
            return f"the native code of {opener} has not loaded it before"
    return ""


def _symbol_doubt(
    refused: Refused, holders: tuple[Binary, ...], scenario: Scenario, environment: Environment
) -> str:
    names, symbols, python = refused.failure.names, refused.loaded.file.symbols, scenario.python
    if not python or any(symbols.reference(name).version for name in names):
        return ""  # a version names the library that must have the symbol
    if any(map(system.is_from_python, names)):
        return ""
    knows_its_python = environment.system and environment.system.interpreter
    for soname in () if knows_its_python else system.PYTHON_MAY_LINK:
        if len(common(names, system.system_library(soname).symbols.exports)) == len(names):
            return f"Python itself has not loaded {soname}, as some builds of it do"
    if holders and (opener := next(_openers(scenario), None)):
        return f"the native code of {opener} has not made its library global before"
    if python.lenders:
        return f"{python.lenders[0]}, which is not among the inputs, does not make it global"
    return ""


def _openers(scenario: Scenario) -> Iterator[Binary]:
    """The inputs that were loaded before the last load, and that call `dlopen`."""
    earlier = itertools.chain(
        scenario.parent.process.objects if scenario.parent else (),
        (loaded.file for loaded in scenario.fresh),
    )
    return (file for file in earlier if file.is_given and "dlopen" in file.symbols.imports)
