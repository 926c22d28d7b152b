"""The source does not tell whether a library is loaded with RTLD_GLOBAL."""

from collections.abc import Iterator

from ..findings import Severity
from .clash import Clash, Context


def check(context: Context) -> Iterator[Clash]:
    for scenario in context.scenarios:
        for file, (setting, _) in scenario.opened.items():
            if setting.unknown and file.is_given:
                yield Clash(
                    Severity.WARNING,
                    f"the dlopen mode at {setting.site} cannot be worked out from the source",
                    f"use a constant mode, or state it: --load {file.name}:global (or :local)",
                    {file: "may be loaded with RTLD_GLOBAL"},
                    setting.site,
                )
