"""Two files put one name, or one C++ type, into one registry."""

from collections.abc import Iterator

from packaging_tool.analysis.clash import Clash, Repair, Rule
from packaging_tool.analysis.context import Context
from packaging_tool.rules import duplicate_copy, mixed_copies

from . import names, types


def check(context: Context) -> Iterator[Clash]:
    yield from names.check(context)
    yield from types.check(context)


RULE = Rule(
    "registered-twice",
    check,
    supersedes=(mixed_copies.RULE, duplicate_copy.RULE),
    repair=Repair.HIDE_SYMBOLS,
    can_be_confirmed=True,
)
