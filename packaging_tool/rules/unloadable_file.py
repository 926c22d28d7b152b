"""The loader refuses a file itself."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import FailedLoad, failed_loads
from packaging_tool.analysis.problem import Harm, Problem, Reach, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.base.file_names import has_a_python_suffix, library_stem
from packaging_tool.elf.file import Fault
from packaging_tool.inputs.model import LIBRARY_NAME, Binary
from packaging_tool.inputs.tags import platforms
from packaging_tool.model.loader.objects import Refusal
from packaging_tool.model.python.events import Reason

RULE = Rule("unloadable-file", can_be_confirmed=True)

_ADVICE = {
    None: "to see the loader's message, open the file with `ctypes.CDLL`",
    Fault.DAMAGED: "build or download it again, and check the tools that strip or patch it",
    Fault.NO_LIBRARY: "ship the library itself under this name, not a symbolic link, a linker "
    "script, an object or its debug information",
    Fault.OTHER_MACHINE: "build it for the machine that the wheel's tag names",
    Fault.NOT_FOR_DLOPEN: "link it as an ordinary library for Linux, with `-shared` and without "
    "`-z nodlopen` or `-z rodynamic`",
    Fault.MISALIGNED: "strip it before `patchelf` or `auditwheel repair` changes it",
    Fault.SMALL_PAGES: "link it with `-Wl,-z,max-page-size=65536`, and without `-n` or `-N`",
    Fault.RELOCATIONS: "link it without `--pack-dyn-relocs`, `-z pack-relative-relocs` and "
    "`-z rel`; for musl, also do without indirect functions (`ifunc`, `target_clones`)",
    Fault.NEWER_CPU: "build it and its static libraries for the baseline, with `-march=x86-64`",
}


def check(context: Context) -> Iterator[Problem]:
    reported, opened = set(), set()
    for load in failed_loads(context, Refusal.UNLOADABLE):
        file, doubts = load.failure.file, []
        is_in_doubt = load.scenario.uncertainty or any(load.doubts)
        is_surely_met = load.reach is not Reach.CAUGHT and not is_in_doubt
        if _is_damaged(context, file) and not is_surely_met and not load.scenario.is_recorded:
            continue  # no handler or condition makes up for that, so it is reported below
        if not is_surely_met and _is_all_that_could_be_opened(load):
            opened.add(file)
            continue
        reported.add(file)
        if load.scenario.uncertainty and load.failure.fault is Fault.OTHER_MACHINE:
            condition = "the package picks this file, and not its build for the right machine"
            doubts.append(Doubt(condition, is_remote=True))
        yield load.problem(
            RULE,
            what=f"{file}: {load.failure.message}",
            only_if=doubts,
            fix=_ADVICE[load.failure.fault],
            files={file: "is refused by the loader"},
        )
    for file in context.scenarios.environment.rejects:
        matters = file in opened or _is_damaged(context, file)
        if file.elf.defect and matters and file not in reported:
            yield Problem(
                rule=RULE,
                harm=Harm.STOPS if LIBRARY_NAME.search(file.name) else Harm.RISKY,
                what=f"{file}: {file.elf.defect}",
                fix=_ADVICE[file.elf.defect.fault],
                files={file: "cannot be read, and is left out of the audit"},
                cause=file,
            )


def _is_damaged(context: Context, file: Binary) -> bool:
    """Whether no build would ship it on purpose, so that it matters whoever loads it.

    The loader may map a cut file and die of SIGBUS, which no Python code can catch.
    """
    fault = file.elf.defect and file.elf.defect.fault
    if fault is Fault.OTHER_MACHINE:
        return any(f"-{each.machine}-linux-" in file.file_name for each in platforms(file.source))
    if _is_only_a_link(context, file):
        return True
    return fault is Fault.DAMAGED or (fault is Fault.NO_LIBRARY and has_a_python_suffix(file.name))


def _is_only_a_link(context: Context, file: Binary) -> bool:
    """Whether a package that opens libraries has a link's text, and no such library behind it."""
    if not file.elf.defect or not file.elf.defect.is_a_link:
        return False
    environment, plan = context.scenarios.environment, context.scenarios.plan
    stem = library_stem(file.file_name)
    if any(other.file_name.startswith(stem) for other in environment.binaries):
        return False
    return file.distribution in map(plan.index.owner, plan.loader_modules)


def _is_all_that_could_be_opened(load: FailedLoad) -> bool:
    """Whether Python opens it on some branch, and no branch has a sound file to open instead."""
    file, doubt = load.failure.file, load.scenario.uncertainty
    environment = load.context.scenarios.environment
    if load.reach is Reach.CAUGHT or not doubt or doubt.reason is not Reason.CONDITION:
        return False
    has_others = any(other.distribution == file.distribution for other in environment.binaries)
    # A condition may well choose among machines.
    return load.failure.fault is Fault.NO_LIBRARY and not has_others
