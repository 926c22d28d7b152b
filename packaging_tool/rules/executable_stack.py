"""A library asks for an executable stack, which glibc 2.41 and later refuse to `dlopen`."""

import platform
from collections.abc import Iterator

from packaging_tool.analysis.clash import Clash, Repair, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.analysis.failed_loads import failed_load, failed_loads
from packaging_tool.base.findings import Severity
from packaging_tool.model.loader.objects import Refusal

_REFUSED_FROM = (2, 41)


def check(context: Context) -> Iterator[Clash]:
    for scenario, refused in failed_loads(context, Refusal.STACK):
        file = refused.failure.file
        assert file.elf.contents
        has_header = file.elf.contents.image.segment("PT_GNU_STACK")
        is_refused = file.source.wheel or context.scenarios.is_recorded or _is_refused_here()
        yield failed_load(
            context,
            scenario,
            refused,
            verb="fails on glibc 2.41 and later",
            problem=f"{file}: {refused.failure.message}",
            fix=f"link {file} with `-Wl,-z,noexecstack`, or clear the flag with `packaging-tool "
            "fix`; code with GNU C's nested functions would then break",
            files={file: "has an executable PT_GNU_STACK" if has_header else "has no PT_GNU_STACK"},
            severity=Severity.ERROR if is_refused else Severity.WARNING,
        )


def _is_refused_here() -> bool:
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= _REFUSED_FROM


RULE = Rule("executable-stack", check, repair=Repair.CLEAR_STACK, can_be_confirmed=True)
