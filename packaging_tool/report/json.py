"""The report as JSON. `schema.json` describes it."""

from dataclasses import asdict

from packaging_tool.base.findings import Binding, Finding, Report

from .escaping import as_json

SCHEMA = 1


def render(report: Report) -> str:
    return as_json(
        {
            "schema": SCHEMA,
            "checked": [asdict(item) for item in report.checked],
            "packages": list(report.packages),
            "compared_with": list(report.compared_with),
            "systems": [asdict(system) for system in report.systems],
            "copies": [asdict(copy) for copy in report.copies],
            "findings": [_finding(finding) for finding in report.findings],
            "suppressed": report.suppressed,
            "processes": [asdict(process) for process in report.processes],
        }
    )


def binding_row(binding: Binding) -> dict[str, str]:
    return {"from": binding.source, "symbol": binding.symbol, "to": binding.target}


def _finding(finding: Finding) -> dict[str, object]:
    public = {key: value for key, value in vars(finding).items() if not key.startswith("_")}
    return public | {
        "origins": [asdict(origin) for origin in finding.origins],
        "bindings": [binding_row(binding) for binding in finding.bindings],
        "confirmation": finding.confirmation and asdict(finding.confirmation),
        "doubts": [{"condition": doubt.condition, "site": doubt.site} for doubt in finding.doubts],
    }
