"""Sentences that the formats for people share."""

from ..findings import Finding, Report, Severity
from ..rules.wording import count


def checked(report: Report) -> str:
    native = [item for item in report.checked if item.elf_files]
    where = native[0].input if len(native) == 1 else count(len(native), "input")
    totals = [sum(finding.severity is level for finding in report.findings) for level in Severity]
    notes, warnings, errors = totals
    results = [count(errors, "error"), count(warnings, "warning")]
    if not errors and not warnings:
        results = ["no errors or warnings"]
    results += [count(notes, "note")] if notes else []
    results += [f"{report.suppressed:,} suppressed"] if report.suppressed else []
    files = count(sum(item.elf_files for item in native), "ELF file")
    return f"Checked {files}{f' in {where}' if native else ''}: {', '.join(results)}."


def without_elf(report: Report) -> list[str]:
    return [f"{item.input} holds no ELF files." for item in report.checked if not item.elf_files]


def details(finding: Finding, most_files: int = 8) -> list[str]:
    """The evidence, the fix and the confirmation, a line each."""
    shown = list(finding.evidence.items())[:most_files]
    width = max((len(file) for file, _ in shown if len(file) < 60), default=0)
    lines = [f"{file:{width}}   {evidence}" for file, evidence in shown]
    if more := len(finding.evidence) - len(shown):
        lines.append(f"and {count(more, 'more file')}")
    lines.append(f"fix: {finding.fix}")
    if finding.confirmation:
        lines.append(f"{finding.confirmation.status}: {finding.confirmation.detail}")
    return lines
