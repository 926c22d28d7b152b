"""Two files put one name, or one C++ type, into one registry."""

from collections.abc import Iterator

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Problem

from . import names, types
from .rule import RULE

__all__ = ["RULE", "check"]


def check(context: Context) -> Iterator[Problem]:
    yield from names.check(context)
    yield from types.check(context)
