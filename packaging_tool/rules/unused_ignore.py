"""An ignore in the settings matches no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from packaging_tool.analysis.problem import Harm, Problem, Rule

RULE = Rule("unused-ignore", is_about_a_name=True, is_always_shown=True)


def unused(rule: str, reason: str, globs: Sequence[str]) -> Problem:
    # A note: with one wheel audited at a time, an ignore may be for another wheel.
    what = f"the ignore of {rule} ({reason}) is unused: it matches no finding"
    fix = "remove it from `[[tool.packaging-tool.ignore]]`, or correct its globs"
    return Problem(
        rule=RULE,
        harm=Harm.HARMLESS,
        what=what,
        fix=fix,
        names=(rule, *globs),
        cause=(what, *globs),
    )
