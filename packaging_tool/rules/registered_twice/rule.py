"""The rule that `names` and `types` both report under."""

from packaging_tool.analysis.problem import Repair, Rule
from packaging_tool.rules import duplicate_copy, mixed_copies

RULE = Rule(
    "registered-twice",
    supersedes=(mixed_copies.RULE, duplicate_copy.RULE),
    repair=Repair.HIDE_SYMBOLS,
    can_be_confirmed=True,
)
