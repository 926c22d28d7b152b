"""The loader cannot find a library that a file needs, or that Python opens."""

from collections.abc import Iterator
from dataclasses import replace

from packaging_tool.analysis.advice import origin_path
from packaging_tool.analysis.clash import Clash, Repair, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_load, failed_loads, is_reached
from packaging_tool.analysis.routes import Hop
from packaging_tool.base.file_names import without_hashes
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import some
from packaging_tool.inputs.model import Binary
from packaging_tool.known.system import LEND_NO_LIBRARIES, is_system_library
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.loader.refusals import NOT_FOUND
from packaging_tool.model.scenarios.failures import copies_of
from packaging_tool.model.scenarios.scenario import Refused, Scenario


def check(context: Context) -> Iterator[Clash]:
    for scenario, refused in failed_loads(context, Refusal.MISSING):
        failure = refused.failure
        file, name = failure.file, failure.names[0]
        holders = failure.others or copies_of(failure, context.scenarios.environment)
        evidence = (
            f"needs {name}" if file.elf.contents else f"is opened at {refused.site or 'run time'}"
        )
        files, hops = {file: evidence}, []
        if holders:
            severity = _severity_with_a_copy(context, scenario, holders[0], name)
            why, fix = _why_not_found(context, refused, holders[0])
            files[holders[0]] = "is not found"
            if holders[0].file_name == name and file.elf.contents and holders[0].elf.contents:
                hops.append(Hop(file, name, holders[0]))
        else:
            severity, why, fix = _never_bundled(context, scenario, refused)
        is_in_doubt = not holders and severity is Severity.NOTE and not file.path
        clash = failed_load(
            context,
            scenario,
            refused,
            verb="may fail" if is_in_doubt else "fails",
            problem=f"{name}: {NOT_FOUND}. {why}",
            fix=fix,
            files=files,
            severity=severity,
        )
        yield replace(clash, cause=(name, bool(holders) and file.distribution), hops=hops)


def _severity_with_a_copy(
    context: Context, scenario: Scenario, holder: Binary, name: str
) -> Severity:
    if scenario.program and not context.scenarios.is_fixed:
        # Elsewhere, a launcher may set LD_LIBRARY_PATH for it.
        return (
            Severity.ERROR
            if scenario.program.location.startswith("../../../bin/")
            else Severity.NOTE
        )
    if "/" in name:  # a path, so no copy elsewhere can be meant
        name = holder.file_name
    is_the_same = name in (holder.file_name, holder.elf.soname)
    if is_reached(context, scenario):
        # Without that very name, the machine's own copy of the library may be meant.
        is_another_version = (
            not is_the_same and holder.elf.soname and without_hashes(holder.elf.soname) != name
        )
        return Severity.WARNING if is_another_version and holder.source.wheel else Severity.ERROR
    # An inner module may rely on the modules that its package's code imports before it.
    is_loaded_anyway = any(
        route.python and not route.uncertainty for route in context.scenarios.loading(holder)
    )
    return Severity.WARNING if is_the_same and not is_loaded_anyway else Severity.NOTE


def _why_not_found(context: Context, refused: Refused, holder: Binary) -> tuple[str, str]:
    """The cause, and what to do about it."""
    file, name, root = refused.failure.file, refused.failure.names[0], refused.loaded.root
    if holder.elf.abi[0] and not holder.elf.contents:
        return (
            f"{holder} has that name, but {holder.elf.defect}",
            f"ship a build of {name} for this machine",
        )
    if holder.file_name != name.rpartition("/")[2]:
        return (
            f"There is only {holder}, and the loader searches by file name",
            f"ship it as {name}, or have its user ask for {holder.file_name}; a wheel cannot hold "
            "symbolic links",
        )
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
    if not any("ORIGIN" in path for path in paths):
        return (
            f"It is at {holder}, but the search path is the build machine's: {':'.join(paths)}",
            fix,
        )
    return f"It is at {holder}, which is not on the search path {':'.join(paths)}", fix


def _never_bundled(
    context: Context, scenario: Scenario, refused: Refused
) -> tuple[Severity, str, str]:
    file, environment = refused.failure.file, context.scenarios.environment
    is_needed = is_reached(context, scenario)
    if file.elf.skips_default_folders and is_system_library(refused.failure.names[0]):
        why = f"{file} forbids a search of the system's folders"
        fix = f"link {file} without `-z nodefaultlib`"
        return Severity.ERROR if is_needed else Severity.WARNING, why, fix
    absent = environment.absent_dependencies(file.distribution)
    lenders = [name for name in absent if name not in LEND_NO_LIBRARIES]
    if lenders and not context.scenarios.is_recorded:
        why = f"It is not among the inputs; the dependency {some(lenders)} may bring it"
        return Severity.NOTE, why, "audit it beside its dependencies, with `--with-dependencies`"
    bundle = "bundle it, as `auditwheel repair` does, or depend on a wheel that has it"
    lent = context.namesakes.get(refused.failure.names[0])
    if lent and not context.scenarios.is_recorded:
        why = f"{lent[0]} would serve, if it were loaded first"
        return Severity.WARNING if is_needed else Severity.NOTE, why, "import its package first"
    if file.source.wheel:
        why = "It is neither in the wheel nor among the libraries that every system has"
        return Severity.WARNING if is_needed else Severity.NOTE, why, bundle
    why = (
        "It is not on this machine's search path" if file.elf.contents else "There is no such file"
    )
    is_installed = not file.is_unowned or context.scenarios.is_fixed
    severity = Severity.ERROR if is_installed else Severity.WARNING
    return severity if is_needed else Severity.NOTE, why, f"install it; or in its package, {bundle}"


RULE = Rule(
    "missing-dependency",
    check,
    repair=Repair.ADD_SEARCH_PATH,
    can_be_confirmed=True,
    is_about_a_name=True,
)
