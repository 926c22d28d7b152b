"""An ignore in the settings matches no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from ..facts import Fact
from ..findings import Severity
from .clash import Clash, Rule


def unused(rule: str, reason: str, globs: Sequence[str]) -> Clash:
    # A note: with one wheel audited at a time, an ignore may be for another wheel.
    headline = Fact("unused", rule=rule, reason=reason)
    return Clash(Severity.NOTE, headline, Fact("remove-it"), names=(rule, *globs))


RULE = Rule("unused-ignore", 120, is_about_a_name=True, is_always_shown=True)
