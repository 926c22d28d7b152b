"""SARIF 2.1.0, for code scanning."""

import hashlib
import json
from urllib.parse import quote

from packaging_tool.base.file_names import stable_name
from packaging_tool.base.findings import Finding, Report

from . import summary
from .checkout import line_of
from .escaping import as_json, printable

# Brackets would form a link, and braces a placeholder.
_MESSAGE_ESCAPES = str.maketrans({"\\": r"\\", "[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def render(report: Report) -> str:
    pages = {finding.rule: finding._background.page for finding in report.findings}
    rules = sorted(pages)
    driver = {"name": "packaging-tool", "rules": [_rule(rule, pages[rule]) for rule in rules]}
    # Builds for several Pythons have one alert, and the worst of them comes first.
    alerts: dict[object, Finding] = {}
    for finding in report.findings:
        alerts.setdefault((finding.identity, finding.names), finding)
    results, taken = [], set()
    for finding in alerts.values():
        # Only a second alert with one identity is told apart by its names, which may change.
        key = (finding.identity, finding.names) if finding.identity in taken else finding.identity
        taken.add(finding.identity)
        fingerprint = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        results.append(_result(finding, rules.index(finding.rule), fingerprint))
    return as_json(
        {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "results": results}],
        }
    )


def _rule(rule: str, page: str) -> dict[str, object]:
    prose = [part for part in page.split("\n\n")[1:] if not part.startswith("    ")]
    summary, description = (" ".join(part.split()) for part in prose[:2])
    return {
        "id": rule,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary} {description}"[:1024]},
        "help": {"text": page, "markdown": page},
    }


def _result(finding: Finding, rule_index: int, fingerprint: str) -> dict[str, object]:
    text = "\n".join(
        map(printable, [summary.shortened(finding.message), *summary.details(finding)])
    )
    places = [_location(stable_name(file)) for file in finding.files]
    if line := line_of(finding):
        places.insert(0, _location(*line))
    first, *others = places or [_location("pyproject.toml")]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": str(finding.severity),
        "message": {"text": text.translate(_MESSAGE_ESCAPES)},
        "locations": [first],
        "relatedLocations": [place | {"id": number} for number, place in enumerate(others, 1)],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{fingerprint[:16]}:1",
            "packagingTool/v1": fingerprint,
        },
    }


def _location(file: str, line: int = 1) -> dict[str, object]:
    artifact = {"uri": quote(file, errors="replace")}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}
