"""One module and one page for each rule: scenarios in, clashes out."""

import functools
from pathlib import Path

from . import (
    captured_library,
    changed_interface,
    default_domain,
    duplicate_copy,
    executable_stack,
    exported_copy,
    incomplete_analysis,
    missing_dependency,
    missing_entry_point,
    missing_registration,
    mixed_copies,
    registered_twice,
    shared_unique,
    soname_clash,
    split_registry,
    stale_baseline,
    static_tls,
    undefined_symbol,
    unknown_load_mode,
    unloadable_file,
    unused_ignore,
    wrong_tag,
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
    missing_dependency.RULE,
    unloadable_file.RULE,
    missing_entry_point.RULE,
    static_tls.RULE,
    executable_stack.RULE,
    wrong_tag.RULE,
    captured_library.RULE,
    changed_interface.RULE,
    unknown_load_mode.RULE,
    incomplete_analysis.RULE,
    unused_ignore.RULE,
    stale_baseline.RULE,
)
RULE_NAMES = tuple(sorted(rule.name for rule in RULES))


@functools.cache
def explanation(rule: str) -> str:
    return (Path(__file__).parent / "pages" / f"{rule}.md").read_text(encoding="utf-8")
