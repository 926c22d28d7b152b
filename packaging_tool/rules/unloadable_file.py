"""The loader refuses a file itself."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_loads
from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.elf.file import DAMAGED
from packaging_tool.inputs.model import LIBRARY_NAME, Binary
from packaging_tool.model.loader.objects import Refusal

RULE = Rule("unloadable-file", can_be_confirmed=True)


def check(context: Context) -> Iterator[Problem]:
    reported = set()
    for load in failed_loads(context, Refusal.UNLOADABLE):
        file, doubts = load.failure.file, []
        reported.add(file)
        if load.scenario.uncertainty and file.elf.abi[0] and not file.elf.contents:
            condition = "the package picks this file, and not its build for the right machine"
            doubts.append(Doubt(condition, is_remote=True))
        yield load.problem(
            RULE,
            what=f"{file}: {load.failure.message}",
            only_if=doubts,
            fix=_advice(file),
            files={file: "is refused by the loader"},
        )
    for file in context.scenarios.environment.rejects:
        if file.elf.defect.startswith(DAMAGED) and file not in reported:
            yield Problem(
                rule=RULE,
                harm=Harm.STOPS if LIBRARY_NAME.search(file.name) else Harm.RISKY,
                what=f"{file}: {file.elf.defect}",
                fix=_advice(file),
                files={file: "cannot be read, and is left out of the audit"},
                cause=file,
            )


def _advice(file: Binary) -> str:
    if not file.elf.defect:
        return f"to see the loader's message, open {file} with `ctypes.CDLL`"
    if file.elf.defect.startswith(DAMAGED):
        return "build or download it again, and check the tools that strip or patch it"
    if not file.elf.abi[0]:
        return (
            "ship the library itself under this name, not a symbolic link, a linker script, "
            "an object or its debug information"
        )
    if not file.elf.contents:
        return "build it for the machine that the wheel's tag names"
    if "aligned" in file.elf.defect:
        return "strip it before `patchelf` or `auditwheel repair` changes it, not afterwards"
    return "link it as an ordinary library for Linux, with `-shared` and without `-z nodlopen`"
