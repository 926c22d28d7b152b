"""Baselines: the findings that a team knows of, so that only new ones fail."""

import json
from dataclasses import replace
from pathlib import Path

from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.tables import Table, read_text
from packaging_tool.rules import RULE_NAMES, stale_baseline, unused_ignore

from .verdicts import about_the_settings

VERSION = 1

# For each rule and subject: the sets of files that are known, and how bad each was.
Baseline = dict[tuple[str, str], list[tuple[frozenset[str], Severity]]]


def write_baseline(path: Path, report: Report) -> None:
    kept = (finding for finding in report.findings if finding.rule != unused_ignore.RULE.name)
    entries = sorted({(*finding.identity, finding.severity) for finding in kept})
    findings = [
        {"rule": rule, "subject": subject, "files": files, "severity": severity}
        for rule, subject, files, severity in entries
    ]
    write_text(path, json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n")


def read_baseline(path: Path) -> Baseline:
    try:
        table = Table(json.loads(read_text(path)), path, "baseline", None)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: invalid JSON: {error}") from error
    if (version := table.data.get("version")) != VERSION:
        problem = (
            "is missing" if version is None else f"is {version!r}; this release reads {VERSION}"
        )
        raise table.error("version", problem)
    if "findings" not in table.data:
        raise table.error("findings", "is missing")
    baseline: Baseline = {}
    for entry in table.tables("findings", ("rule", "subject", "files", "severity")):
        entry.required("severity")
        severity = entry.choice("severity", list(Severity), "severity")
        rule = entry.choice("rule", RULE_NAMES, "rule") or entry.required("rule")
        known = baseline.setdefault((rule, entry.get("subject", "")), [])
        known.append((frozenset(entry.strings("files")), Severity(severity)))
    return baseline


def without_known(report: Report, baseline: Baseline) -> tuple[Report, list[Finding]]:
    """A finding is new if it involves a new file, or has become worse. Also notes stale entries."""
    used = set()

    def is_known(finding: Finding) -> bool:
        rule, subject, files = finding.identity
        is_accepted = False
        for key in (
            (rule, known_as) for known_as in (subject, *finding._background.former_subjects)
        ):
            for known, severity in baseline.get(key, ()):
                if known.intersection(files) or not files:
                    used.add((key, known))
                is_accepted |= known.issuperset(files) and finding.severity.rank <= severity.rank
        return is_accepted

    kept = tuple(finding for finding in report.findings if not is_known(finding))
    stale = [
        about_the_settings(stale_baseline.RULE, stale_baseline.stale(key[0], sorted(known)))
        for key, entries in baseline.items()
        for known, _ in entries
        if (key, known) not in used
    ]
    suppressed = report.suppressed + len(report.findings) - len(kept)
    return replace(report, findings=kept, suppressed=suppressed), stale
