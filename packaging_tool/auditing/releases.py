"""Compare a release with the last one."""

from collections.abc import Sequence
from dataclasses import replace

from packaging_tool.analysis.clash import Clash
from packaging_tool.base.findings import Finding, Report, worst_first
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.tags import are_builds_for_one_place
from packaging_tool.rules import changed_interface, incomplete_analysis

from .engine import Verdict
from .verdicts import to_finding


def in_place_of_the_new(inputs: Sequence[Input], last: Sequence[Input]) -> list[Input]:
    """The inputs as they were at the last release."""
    kept = (
        item
        for item in inputs
        if item.role is not Role.MAIN or not any(_is_the_same_project(item, old) for old in last)
    )
    return [*last, *kept]


def compared(
    report: Report, before: Report, inputs: Sequence[Input], last: Sequence[Input]
) -> Report:
    """Without the findings that the last release had too, and with what has changed."""
    partners = {item: _partners(item, last) for item in inputs if item.role is Role.MAIN}
    kept = [finding for finding in report.findings if not _is_old(finding, before, partners)]
    suppressed = report.suppressed + len(report.findings) - len(kept)
    changes: dict[tuple[str, tuple[str, ...]], Finding] = {}
    for new, olds in partners.items():
        for clash in (clash for old in olds for clash in changed_interface.changes(old, new)):
            finding = to_finding(Verdict(changed_interface.RULE, clash), inputs)
            first = changes.setdefault((finding.message, finding.names), finding)
            labels = tuple(dict.fromkeys(first.inputs + finding.inputs))
            changes[finding.message, finding.names] = replace(first, inputs=labels)
    gaps: list[Clash] = [
        incomplete_analysis.not_compared(new, is_alone=not any(partners.values()))
        for new, olds in partners.items()
        if not olds and new.binaries and not new.fetched_for
    ]
    findings = [
        *kept,
        *changes.values(),
        *(to_finding(Verdict(incomplete_analysis.RULE, gap), inputs) for gap in gaps),
    ]
    return replace(report, findings=tuple(worst_first(findings)), suppressed=suppressed)


def _is_the_same_project(new: Input, old: Input) -> bool:
    if not new.wheel and not old.wheel:
        return True  # folders and loose files have no name to tell by
    return new.distribution == old.distribution


def _partners(new: Input, last: Sequence[Input]) -> list[Input]:
    return [
        old for old in last if _is_the_same_project(new, old) and are_builds_for_one_place(new, old)
    ]


def _is_old(finding: Finding, before: Report, partners: dict[Input, list[Input]]) -> bool:
    """Whether each build of the release that has the finding had it before, and no milder."""
    rule, subject, files = finding.identity
    had_it = {
        label
        for old in before.findings
        if old.identity[:2] == (rule, subject)
        and set(files) <= set(old.identity[2])
        and finding.severity.rank <= old.severity.rank
        for label in old.inputs
    }
    # A fetched dependency is no part of the release, and is the same in both audits.
    builds = [
        olds
        for new, olds in partners.items()
        if new.label in finding.inputs and (olds or not new.fetched_for)
    ]
    return bool(builds) and all(any(old.label in had_it for old in olds) for olds in builds)
