"""The loader cannot find a library that a file needs, or that Python opens."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging_tool.analysis import mismatches
from packaging_tool.analysis.advice import origin_path
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import FailedLoad, failed_loads
from packaging_tool.analysis.lacking import lacking_libraries
from packaging_tool.analysis.lenders import is_its_own_library, possible_lender, was_bundled
from packaging_tool.analysis.lost_libraries import LostLibrary, lost_libraries
from packaging_tool.analysis.problem import Harm, Problem, Reach, Repair, Rule, Stop
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import without_hashes
from packaging_tool.inputs.model import Binary
from packaging_tool.inputs.tags import policy_of
from packaging_tool.known.system import is_system_library
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.importers import Extent
from packaging_tool.model.scenarios.failures import copies_of
from packaging_tool.model.scenarios.scenario import Refused

RULE = Rule(
    "missing-dependency",
    repair=Repair.ADD_SEARCH_PATH,
    can_be_confirmed=True,
    is_about_a_name=True,
)


class _Cause(NamedTuple):
    """Why a library is not found, and what to do about it."""

    why: str
    fix: str
    doubt: Doubt | None = None  # about whether something provides it after all


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.MISSING):
        failure, search = load.failure, context.scenarios.search
        holders = failure.others or copies_of(failure, context.scenarios.environment)
        if not holders and (mismatch := mismatches.of_a_missing_library(load)):
            yield _beside_another_release(load, mismatch)
        elif not holders:
            yield _from_outside(load)
        elif not search.behind_a_token(failure.names[0], failure.file)[1]:
            yield _off_the_path(load, holders[0])
    yield from _asked_for_by_python(context)
    yield from map(_lost, lost_libraries(context))


def _lost(lost: LostLibrary) -> Problem:
    condition = "the code does not find it outside the package, or on the system"
    return Problem(
        rule=RULE,
        harm=Harm.STOPS,
        only_if=[] if lost.is_certain else [Doubt(condition)],
        what=f"{lost.module} names {lost.name} for the loader, and its package has no such file",
        fix=f"install {lost.name} inside the package, under that very name; a wheel cannot hold "
        "symbolic links",
        files=dict.fromkeys(lost.strays, "has another name or place"),
        names=[lost.name],
        cause=(lost.name, lost.distribution),
        inputs=[lost.input.label],
    )


def _asked_for_by_python(context: Context) -> Iterator[Problem]:
    for lack in lacking_libraries(context):
        yield Problem(
            rule=RULE,
            harm=Harm.STOPS,
            stop=Stop(),
            reach=Reach.IMPORT if lack.is_central else Reach.OPTIONAL,
            only_if=[lack.witness.uncertainty.as_a_doubt()] if lack.witness.uncertainty else [],
            what=f"{lack.witness.site} looks for {lack.name}, and {lack.system.label} has none",
            fix="install it",
            names=[lack.name],
            lacks=lack.name,
            cause=(lack.name, lack.distribution),
            scenario=context.scenarios.only_importing(lack.witness.key),
            inputs=[lack.input.label],
        )


def _problem(load: FailedLoad, cause: _Cause, others: dict[Binary, str]) -> Problem:
    file, name = load.failure.file, load.failure.names[0]
    site = load.refused.site or "run time"
    problem = load.problem(
        RULE,
        what=f"{name}: {load.failure.message}. {cause.why}",
        only_if=[cause.doubt] if cause.doubt else [],
        fix=cause.fix,
        files={file: f"needs {name}" if file.elf.contents else f"is opened at {site}"} | others,
    )
    return replace(problem, cause=(name, file.distribution))


def _beside_another_release(load: FailedLoad, mismatch: mismatches.Mismatch) -> Problem:
    doubt = None if mismatch.is_certain else Doubt("no dependency outside the inputs brings it")
    return mismatches.as_a_mismatch(load, _problem(load, _Cause("", "", doubt), {}), mismatch)


def _off_the_path(load: FailedLoad, holder: Binary) -> Problem:
    file, name = load.failure.file, load.failure.names[0]
    why, fix = _why_not_found(load.context, load.refused, holder)
    problem = _problem(load, _Cause(why, fix, _doubt(load, holder)), {holder: "is not found"})
    if holder.file_name == name and file.elf.contents and holder.elf.contents:
        return replace(problem, hops=[Hop(file, name, holder)])
    return problem


def _doubt(load: FailedLoad, holder: Binary) -> Doubt | None:
    """How the library may be found after all, though the search does not reach `holder`."""
    scenarios, program = load.context.scenarios, load.scenario.program
    if program and not scenarios.is_fixed:
        if program.location.startswith("../../../bin/"):
            return None
        return Doubt("no launcher sets LD_LIBRARY_PATH for the program", is_remote=True)
    name = load.failure.names[0]
    if folder := scenarios.search.behind_a_token(name, load.failure.file)[0]:
        return Doubt(f"{folder} stands for another folder there; systems differ in that")
    is_the_same = "/" in name or name in (holder.file_name, holder.elf.soname)
    if load.reach is Reach.INNER_MODULE:
        routes = scenarios.loading(holder)
        is_loaded_anyway = any(route.python and not route.uncertainty for route in routes)
        if is_loaded_anyway or load.spread.extent < Extent.SOME_PUBLIC_MODULES or not is_the_same:
            condition = "no module that is imported before it has loaded the library"
            return Doubt(condition, is_remote=is_loaded_anyway or not is_the_same)
    is_another_version = holder.elf.soname and without_hashes(holder.elf.soname) != name
    if not is_the_same and is_another_version and holder.source.wheel and not was_bundled(load):
        return Doubt(f"the system lacks {name}")
    return None


def _why_not_found(context: Context, refused: Refused, holder: Binary) -> tuple[str, str]:
    """Why the search does not reach the holder, and what to do about it."""
    file, name, root = refused.failure.file, refused.failure.names[0], refused.loaded.root
    if holder.elf.abi[0] and not holder.elf.contents:
        return (
            f"{holder} has that name, but {holder.elf.defect}",
            f"ship a build of {name} for this machine",
        )
    if holder.file_name != name.rpartition("/")[2]:
        fix = f"ship it as {name}, or have its user ask for {holder.file_name}"
        if file.elf.contents and not context.scenarios.search.find(holder.file_name, [file, root]):
            fix += f", and link {file} with `-Wl,-rpath,'{origin_path(file, holder)}'`"
        why = f"There is only {holder}, and the loader searches by file name"
        return why, f"{fix}; a wheel cannot hold symbolic links"
    if not file.elf.contents or "/" in name:
        return f"It is at {holder}", "correct the path that it is opened by"
    wanted = origin_path(file, holder)
    fix = (
        f"link {file} with `-Wl,-rpath,'{wanted}'`; `packaging-tool fix` adds that to a built wheel"
    )
    paths = file.elf.rpath if file.elf.runpath is None else file.elf.runpath
    if root is not file and root.elf.runpath and context.scenarios.search.find(name, [root]):
        return f"The RUNPATH of {root} leads to it, but a RUNPATH is not inherited", fix
    if not paths:
        return f"It is at {holder}, but {file} has no search path", fix
    if context.uses_musl and not context.scenarios.search.folders(file):
        why = f"It is at {holder}, but musl drops a search path with another token than $ORIGIN"
        return why, f"link {file} with only `-Wl,-rpath,'{wanted}'`"
    if not any("ORIGIN" in path for path in paths):
        return (
            f"It is at {holder}, but the search path is the build machine's: {':'.join(paths)}",
            fix,
        )
    return f"It is at {holder}, which is not on the search path {':'.join(paths)}", fix


def _from_outside(load: FailedLoad) -> Problem:
    """The distribution has no such library."""
    file, name = load.failure.file, load.failure.names[0]
    is_inner = load.reach is Reach.INNER_MODULE
    if file.elf.skips_default_folders and is_system_library(name):
        why = f"{file} forbids a search of the system's folders"
        doubt = Doubt(f"nothing has loaded {name} before") if is_inner else None
        return _problem(load, _Cause(why, f"link {file} without `-z nodefaultlib`", doubt), {})
    lender = possible_lender(load)
    if not file.elf.contents and not load.scenario.is_recorded:
        fix = "ship the file, or correct the path that it is opened by"
        return _problem(load, _Cause("There is no such file", fix, lender), {})
    if was_bundled(load) and not lender:
        why = "Its name has auditwheel's hash, so it was bundled, and no system has it"
        fix = "keep every file that `auditwheel repair` adds, or repair the wheel again"
        return _problem(load, _Cause(why, fix), {})
    if not lender and policy_of(file.source) and is_its_own_library(load):
        why = "It is named after the package, whose search path leads to no such file"
        return _problem(load, _Cause(why, f"install {name} inside the package"), {})
    cause = _outside_cause(load, lender)
    problem = _problem(load, cause, {})
    system = load.context.scenarios.environment.system_of(file)
    if system.is_known and not lender and not name.startswith("libpython"):
        problem = replace(problem, lacks=name)
    if not system.is_known:
        steps = load.scenario.told()
        problem = replace(problem, stop=None, what=f"{steps} needs {name}, which {cause.why}")
    # A module that the package's import does not reach is for those who have the library.
    return replace(problem, reach=Reach.OPTIONAL) if is_inner else problem


def _outside_cause(load: FailedLoad, lender: Doubt | None) -> _Cause:
    scenarios, file, name = load.context.scenarios, load.failure.file, load.failure.names[0]
    system = scenarios.environment.system_of(file)
    if system.is_known:
        why = f"It is not on the search path of {system.label}"
        fix = "install it; or in its package, bundle it with `auditwheel repair`"
    else:
        why = f"is not in the {'wheel' if file.source.wheel else 'folder'}"
        fix = "bundle it with `auditwheel repair`, or tell your users to install it"
    if name.startswith("libpython"):
        fix = (
            f"link {file} without libpython, whose symbols the interpreter provides: in CMake, "
            "against `Python::Module` and not `Python::Python`"
        )
    elif lender and lender.is_remote:
        return _Cause(why, "audit it beside its dependencies, with `--with-dependencies`", lender)
    elif lender:
        return _Cause(why, "import the package that has it first", lender)
    if not system.is_known:
        if policy := policy_of(file.source):
            return _Cause(why, fix, Doubt(f"the system lacks {name}; {policy} does not promise it"))
        condition = f"the system lacks {name}; the wheel's tag promises no system"
        return _Cause(why, fix, Doubt(condition, is_remote=True))
    if file.is_unowned and not scenarios.is_fixed and not system.is_stated:
        return _Cause(why, fix, Doubt("nothing adds its folder to the search path"))
    return _Cause(why, fix)
