"""Apply the user's severities and ignores to a report."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from packaging_tool.base.findings import Finding, Report, worst_first
from packaging_tool.base.wording import demangled
from packaging_tool.rules import unused_ignore

from .baseline import read_baseline, without_known
from .merging import one_for_each_crash
from .settings import Ignore, Settings
from .verdicts import about_the_settings


def through_gate(report: Report, settings: Settings) -> Report:
    """The report as the user's settings and baseline leave it.

    Findings are merged only afterwards, so that each is known by its own rule and files.
    """
    baseline = read_baseline(settings.baseline) if settings.baseline else {}
    report, stale = without_known(apply_policy(report, settings), baseline)
    notes = _rated(_not_ignored(stale, settings, set()), settings)
    return one_for_each_crash(replace(report, findings=(*report.findings, *notes)))


def apply_policy(report: Report, settings: Settings) -> Report:
    used: set[Ignore] = set()
    kept = _not_ignored(report.findings, settings, used)
    suppressed = report.suppressed + len(report.findings) - len(kept)
    unused = (_unused(ignore) for ignore in settings.ignores if ignore not in used)
    kept += _not_ignored(unused, settings, used)
    return replace(report, findings=tuple(_rated(kept, settings)), suppressed=suppressed)


def _not_ignored(
    findings: Iterable[Finding], settings: Settings, used: set[Ignore]
) -> list[Finding]:
    kept = []
    for finding in findings:
        matching = [ignore for ignore in settings.ignores if _covers(ignore, finding)]
        used.update(matching)
        if not matching:
            kept.append(finding)
    return kept


def _rated(findings: Iterable[Finding], settings: Settings) -> list[Finding]:
    rated = (replace(f, severity=settings.severities.get(f.rule, f.severity)) for f in findings)
    return worst_first(rated)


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
    clash = unused_ignore.unused(ignore.rule, ignore.reason, (*ignore.files, *ignore.names))
    return about_the_settings(unused_ignore.RULE, clash)
