"""Apply the user's severities and ignores to a report."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from ..elf.names import demangled
from ..findings import Finding, Report, Severity
from .baseline import read_baseline, without_known
from .settings import Ignore, Settings


def through_gate(report: Report, settings: Settings) -> Report:
    """The report as the user's settings and baseline leave it."""
    baseline = read_baseline(settings.baseline) if settings.baseline else {}
    return without_known(apply_policy(report, settings), baseline)


def apply_policy(report: Report, settings: Settings) -> Report:
    used: set[Ignore] = set()

    def not_ignored(findings: Iterable[Finding]) -> list[Finding]:
        kept = []
        for finding in findings:
            matching = [ignore for ignore in settings.ignores if _covers(ignore, finding)]
            used.update(matching)
            kept += [] if matching else [finding]
        return kept

    kept = not_ignored(report.findings)
    suppressed = len(report.findings) - len(kept)
    kept += not_ignored(_unused(ignore) for ignore in settings.ignores if ignore not in used)
    rated = (replace(f, severity=settings.severities.get(f.rule, f.severity)) for f in kept)
    findings = sorted(rated, key=lambda finding: -finding.severity.rank)
    return replace(report, findings=tuple(findings), suppressed=report.suppressed + suppressed)


def _covers(ignore: Ignore, finding: Finding) -> bool:
    def any_match(patterns: tuple[str, ...], texts: Iterable[str]) -> bool:
        return not patterns or any(fnmatchcase(text, glob) for text in texts for glob in patterns)

    names = (form for name in finding.names for form in (name, demangled(name)))
    return (
        ignore.rule == finding.rule
        and any_match(ignore.files, finding.files)
        and any_match(ignore.names, names)
    )


def _unused(ignore: Ignore) -> Finding:
    # A note: with one wheel audited at a time, an ignore may be for another wheel.
    return Finding(
        rule="unused-ignore",
        severity=Severity.NOTE,
        message=f"the ignore of {ignore.rule} ({ignore.reason}) is unused: it matches no finding",
        fix="remove it from [[tool.packaging-tool.ignore]], or correct its globs",
        names=(ignore.rule, *ignore.files, *ignore.names),
    )
