"""One module and one page for each rule: scenarios in, problems out."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from packaging_tool.analysis.context import Context
from packaging_tool.analysis.problem import Problem, Rule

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
    missing_module,
    missing_registration,
    mixed_copies,
    outdated_abi,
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

CHECKS: dict[Rule, Callable[[Context], Iterable[Problem]]] = {
    registered_twice.RULE: registered_twice.check,
    mixed_copies.RULE: mixed_copies.check,
    exported_copy.RULE: exported_copy.check,
    default_domain.RULE: default_domain.check,
    duplicate_copy.RULE: duplicate_copy.check,
    missing_registration.RULE: missing_registration.check,
    split_registry.RULE: split_registry.check,
    shared_unique.RULE: shared_unique.check,
    soname_clash.RULE: soname_clash.check,
    undefined_symbol.RULE: undefined_symbol.check,
    missing_module.RULE: missing_module.check,
    missing_dependency.RULE: missing_dependency.check,
    outdated_abi.RULE: outdated_abi.check,
    unloadable_file.RULE: unloadable_file.check,
    missing_entry_point.RULE: missing_entry_point.check,
    static_tls.RULE: static_tls.check,
    executable_stack.RULE: executable_stack.check,
    wrong_tag.RULE: wrong_tag.check,
    captured_library.RULE: captured_library.check,
    unknown_load_mode.RULE: unknown_load_mode.check,
    incomplete_analysis.RULE: incomplete_analysis.check,
}
# Findings of one severity are reported in this order, and the first leads those that are grouped.
RULES = (*CHECKS, changed_interface.RULE, unused_ignore.RULE, stale_baseline.RULE)
RULE_NAMES = tuple(sorted(rule.name for rule in RULES))


@functools.cache
def explanation(rule: str) -> str:
    return (Path(__file__).parent / "pages" / f"{rule}.md").read_text(encoding="utf-8")
