"""Baselines: the findings that a team knows of, so that only new ones fail."""

import json
from dataclasses import replace
from pathlib import Path

from ..atomic import replacing
from ..errors import ConfigError
from ..findings import Finding, Report, Severity
from ..rules import RULE_NAMES
from ..tables import Table, read_text

VERSION = 1

# For each rule and subject: the sets of files that are known, and how bad each was.
Baseline = dict[tuple[str, str], list[tuple[frozenset[str], Severity]]]


def write_baseline(path: Path, report: Report) -> None:
    entries = sorted(
        {(*f.identity, f.severity) for f in report.findings if f.rule != "unused-ignore"}
    )
    findings = [
        {"rule": rule, "subject": subject, "files": files, "severity": severity}
        for rule, subject, files, severity in entries
    ]
    with replacing([path]) as (partial,):
        text = json.dumps({"version": VERSION, "findings": findings}, indent=2)
        partial.write_text(f"{text}\n", encoding="utf-8")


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
        severity = entry.choice("severity", list(Severity), "severity") or entry.required(
            "severity"
        )
        rule = entry.choice("rule", RULE_NAMES, "rule") or entry.required("rule")
        known = baseline.setdefault((rule, entry.get("subject", "")), [])
        known.append((frozenset(entry.strings("files")), Severity(severity)))
    return baseline


def without_known(report: Report, baseline: Baseline) -> Report:
    """A finding is new if it involves a new file, or has become worse."""

    def is_known(finding: Finding) -> bool:
        rule, subject, files = finding.identity
        return any(
            known.issuperset(files) and finding.severity.rank <= severity.rank
            for known, severity in baseline.get((rule, subject), ())
        )

    kept = tuple(finding for finding in report.findings if not is_known(finding))
    suppressed = report.suppressed + len(report.findings) - len(kept)
    return replace(report, findings=kept, suppressed=suppressed)
