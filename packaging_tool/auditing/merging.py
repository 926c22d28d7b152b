"""One crash is one finding, whichever rules and libraries show it."""

from dataclasses import replace

from packaging_tool.base.findings import Finding, Report, worst_first


def one_for_each_crash(report: Report) -> Report:
    """The first of the worst findings of each meeting takes in the others that are as bad."""
    groups: dict[object, list[Finding]] = {}
    for finding in worst_first(report.findings):
        meeting = finding._background.meeting
        key = (meeting, finding.severity, frozenset(finding.inputs)) if meeting else len(groups)
        groups.setdefault(key, []).append(finding)
    return replace(report, findings=tuple(map(_merged, groups.values())))


def _merged(findings: list[Finding]) -> Finding:
    first, *others = findings
    if not others:
        return first
    evidence, modes = dict(first.evidence), dict(first._background.modes)
    for other in others:
        evidence |= {file: text for file, text in other.evidence.items() if file not in evidence}
        modes = other._background.modes | modes
    bindings = {
        (binding.source, binding.target): binding
        for f in reversed(findings)
        for binding in f.bindings
    }
    also = tuple(dict.fromkeys(f"{other.rule}: {other.message}" for other in others))
    agree = all(other.safe_order for other in others)
    return replace(
        first,
        files=tuple(evidence),
        evidence=evidence,
        names=tuple(dict.fromkeys(name for finding in findings for name in finding.names)),
        bindings=tuple(dict.fromkeys([*first.bindings, *bindings.values()])),
        safe_order=first.safe_order if agree else (),
        origins=tuple(dict.fromkeys(origin for finding in findings for origin in finding.origins)),
        _background=replace(first._background, modes=modes, also=also),
    )
