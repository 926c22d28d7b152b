"""One module and one page for each rule: scenarios in, clashes out.

The module defines `RULE`. The page is what `explain` prints, and ends with the rule's phrases.
"""

import functools
import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .clash import Rule

_PAGES = Path(__file__).parent / "pages"
_PHRASES = "\n<!-- phrases\n"
RULE_NAMES = tuple(sorted(name[:-3] for name in os.listdir(_PAGES) if name.endswith(".md")))


@functools.cache
def rules() -> tuple["Rule", ...]:
    """In the order in which their findings are reported."""
    modules = (
        importlib.import_module(f".{name.replace('-', '_')}", __name__) for name in RULE_NAMES
    )
    return tuple(sorted((module.RULE for module in modules), key=lambda rule: rule.rank))


def explanation(rule: str) -> str:
    return _page(rule).partition(_PHRASES)[0]


def phrases(rule: str) -> str:
    """As TOML, for `report/` to word the rule's facts with."""
    return _page(rule).partition(_PHRASES)[2].rpartition("-->")[0]


def _page(rule: str) -> str:
    return (_PAGES / f"{rule}.md").read_text(encoding="utf-8")
