"""One module for each rule: bindings and facts in, clashes out.

Each has a `check(context)`, and a page of the same name that `explain` prints.
"""

from pathlib import Path

_PAGES = Path(__file__).parent / "pages"
RULE_NAMES = (
    "registered-twice",
    "mixed-copies",
    "exported-copy",
    "duplicate-copy",
    "missing-registration",
    "split-registry",
    "shared-unique",
    "soname-clash",
    "captured-library",
    "unknown-load-mode",
    "missing-dependency",
    "unused-ignore",
)


def explanation(rule: str) -> str:
    return (_PAGES / f"{rule}.md").read_text(encoding="utf-8")
