"""A library that a file needs is not among the inputs, so its bindings are not modelled."""

from collections.abc import Iterator

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.base.findings import Severity


def check(context: Context) -> Iterator[Clash]:
    for _, loaded in context.loads:
        for name in loaded.needs.missing:
            yield Clash(
                severity=Severity.NOTE,
                headline=f"{name} was not found, so it is left out of the audit",
                fix="if it comes with another wheel, pass that with `--with`",
                files={loaded.file: f"needs {name}"},
                cause=name,
                names=[name],
            )


RULE = Rule("missing-dependency", check, is_about_a_name=True)
