"""Entries of the baseline match no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from packaging_tool.analysis.clash import Clash, Rule
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import some


def stale(rule: str, files: Sequence[str]) -> Clash:
    where = f" in {some(files)}" if files else ""
    headline = f"the baseline's entry for {rule}{where} matches no finding"
    fix = "remove it, or run again with `--write-baseline`"
    return Clash(severity=Severity.NOTE, headline=headline, fix=fix, names=(rule, *files))


RULE = Rule("stale-baseline", is_about_a_name=True, is_always_shown=True)
