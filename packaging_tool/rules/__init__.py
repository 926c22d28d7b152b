"""One module and one page for each rule: scenarios in, clashes out."""

import functools
from pathlib import Path

from . import (
    captured_library,
    default_domain,
    duplicate_copy,
    exported_copy,
    incomplete_analysis,
    missing_dependency,
    missing_registration,
    mixed_copies,
    registered_twice,
    shared_unique,
    soname_clash,
    split_registry,
    stale_baseline,
    undefined_symbol,
    unknown_load_mode,
    unused_ignore,
)

# Findings of one severity are reported in this order, and the first leads those that are merged.
RULES = (
    registered_twice.RULE,
    mixed_copies.RULE,
    exported_copy.RULE,
    default_domain.RULE,
    duplicate_copy.RULE,
    missing_registration.RULE,
    split_registry.RULE,
    shared_unique.RULE,
    soname_clash.RULE,
    undefined_symbol.RULE,
    captured_library.RULE,
    unknown_load_mode.RULE,
    incomplete_analysis.RULE,
    missing_dependency.RULE,
    unused_ignore.RULE,
    stale_baseline.RULE,
)
RULE_NAMES = tuple(sorted(rule.name for rule in RULES))


@functools.cache
def explanation(rule: str) -> str:
    return (Path(__file__).parent / "pages" / f"{rule}.md").read_text(encoding="utf-8")
