"""A library asks for an executable stack, which glibc 2.41 and later refuse to `dlopen`."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_loads
from packaging_tool.analysis.problem import Problem, Repair, Rule
from packaging_tool.base.evidence import Doubt
from packaging_tool.model.loader.objects import Refusal

RULE = Rule("executable-stack", repair=Repair.CLEAR_STACK, can_be_confirmed=True)

_REFUSED_FROM = (2, 41)


def check(context: Context) -> Iterator[Problem]:
    for load in failed_loads(context, Refusal.STACK):
        file = load.failure.file
        has_header = file.elf.mapped.image.segment("PT_GNU_STACK")
        system = context.scenarios.environment.system_of(file)
        moved = "it is moved to a newer system than this one"
        is_refused = context.scenarios.is_recorded or system.may_be_from(_REFUSED_FROM)
        yield load.problem(
            RULE,
            what=f"{file}: {load.failure.message}",
            only_if=[] if is_refused else [Doubt(moved, is_remote=system.is_stated)],
            fix=f"link {file} with `-Wl,-z,noexecstack`, and pass no nested function as a pointer; "
            "`packaging-tool fix` clears the flag of a built file that has none",
            files={file: "has an executable PT_GNU_STACK" if has_header else "has no PT_GNU_STACK"},
        )
