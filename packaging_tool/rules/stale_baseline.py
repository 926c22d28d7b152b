"""Entries of the baseline match no finding. The gate raises this, as only it can tell."""

from collections.abc import Sequence

from ..facts import Fact
from ..findings import Severity
from .clash import Clash, Rule


def stale(rule: str, files: Sequence[str]) -> Clash:
    headline = Fact("stale", rule=rule, files=files)
    return Clash(Severity.NOTE, headline, Fact("write-it-again"), names=(rule, *files))


RULE = Rule("stale-baseline", 130, is_about_a_name=True, is_always_shown=True)
