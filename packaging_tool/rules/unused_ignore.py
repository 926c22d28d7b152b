"""An ignore in the settings matches no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.base.findings import Severity


def unused(rule: str, reason: str, globs: Sequence[str]) -> Clash:
    # A note: with one wheel audited at a time, an ignore may be for another wheel.
    headline = f"the ignore of {rule} ({reason}) is unused: it matches no finding"
    fix = "remove it from `[[tool.packaging-tool.ignore]]`, or correct its globs"
    return Clash(severity=Severity.NOTE, headline=headline, fix=fix, names=(rule, *globs))


RULE = Rule("unused-ignore", is_about_a_name=True, is_always_shown=True)
