"""SARIF 2.1.0, for code scanning."""

import hashlib
import json
from urllib.parse import quote

from ..findings import Finding, Report
from ..rules import explanation
from . import summary
from .escaping import as_json, printable

# Brackets would form a link, and braces a placeholder.
_MESSAGE_ESCAPES = str.maketrans({"\\": r"\\", "[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def render(report: Report) -> str:
    rules = sorted({finding.rule for finding in report.findings})
    driver = {"name": "packaging-tool", "rules": [_rule(rule) for rule in rules]}
    results = [_result(finding, rules.index(finding.rule)) for finding in report.findings]
    return as_json(
        {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "results": results}],
        }
    )


def _rule(rule: str) -> dict[str, object]:
    page = explanation(rule)
    return {
        "id": rule,
        "shortDescription": {"text": " ".join(page.split("\n\n")[1].split())},
        "help": {"text": page, "markdown": page},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, object]:
    text = "\n".join(map(printable, [finding.message, *summary.details(finding)]))
    places = finding.files or finding.inputs or ("pyproject.toml",)
    fingerprint = hashlib.sha256(json.dumps(finding.identity).encode()).hexdigest()
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": str(finding.severity),
        "message": {"text": text.translate(_MESSAGE_ESCAPES)},
        "locations": [_location(places[0])],
        "relatedLocations": [_location(file) | {"id": n} for n, file in enumerate(places[1:], 1)],
        "partialFingerprints": {"packagingTool/v1": fingerprint},
    }


def _location(file: str) -> dict[str, object]:
    return {"physicalLocation": {"artifactLocation": {"uri": quote(file, errors="replace")}}}
