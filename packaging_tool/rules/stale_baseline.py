"""Entries of the baseline match no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from packaging_tool.analysis.problem import Harm, Problem, Rule
from packaging_tool.base.wording import some

RULE = Rule("stale-baseline", is_about_a_name=True, is_always_shown=True)


def stale(rule: str, files: Sequence[str]) -> Problem:
    where = f" in {some(files)}" if files else ""
    what = f"the baseline's entry for {rule}{where} matches no finding"
    fix = "remove it, or run again with `--write-baseline`"
    return Problem(
        rule=RULE, harm=Harm.HARMLESS, what=what, fix=fix, names=(rule, *files), cause=what
    )
