"""Findings as a compiler would print them."""

from collections.abc import Iterator

from ..findings import Report, Severity
from ..rules.wording import megabytes, some
from . import summary
from .escaping import line

_COLOURS = {Severity.ERROR: 31, Severity.WARNING: 33, Severity.NOTE: 36}


def render(report: Report, notes: bool = False, colour: bool = False) -> str:
    lines = []
    shown = [
        finding
        for finding in report.findings
        if notes or finding.severity is not Severity.NOTE or finding.rule == "unused-ignore"
    ]
    for finding in shown:
        label = f"{finding.severity}[{finding.rule}]"
        label = f"\x1b[1;{_COLOURS[finding.severity]}m{label}\x1b[0m" if colour else label
        lines.append(f"{label}: {line(finding.message)}")
        details = summary.details(finding)
        if len(report.checked) > 1 and finding.inputs:
            details.append(f"in: {', '.join(finding.inputs)}")
        lines += [*(line(f"  {detail}") for detail in details), ""]
    if report.copies and (shown or notes):
        lines += [*map(line, _table(report)), ""]
    lines += map(line, summary.without_elf(report))
    if report.findings or any(item.elf_files for item in report.checked):
        hint = " Use --verbose to see notes." if len(shown) < len(report.findings) else ""
        lines.append(line(summary.checked(report)) + hint)
    if report.copies and not shown and not notes:
        holders: dict[str, dict[str, None]] = {}
        for copy in report.copies:
            holders.setdefault(f"{copy.library} {copy.version or '?'}", {})[copy.file] = None
        copies = (f"{library} in {some(list(files))}" for library, files in holders.items())
        lines.append(line(f"Copies: {'; '.join(copies)}."))
    return "\n".join(lines) + "\n"


def _table(report: Report) -> Iterator[str]:
    rows = [
        (c.library, c.version or "?", f"{c.exported:,}", megabytes(c.file_size), c.file)
        for c in report.copies
    ]
    rows = [("copy", "version", "exported", "size", "file"), *dict.fromkeys(rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>><", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()
