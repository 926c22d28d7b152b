"""Findings as a compiler would print them."""

import textwrap
from collections.abc import Iterator

from packaging_tool.base import limits
from packaging_tool.base.findings import Finding, Report, Severity
from packaging_tool.base.wording import megabytes, some

from . import matrix, processes, summary
from .escaping import line

_COLOURS = {Severity.ERROR: 31, Severity.WARNING: 33, Severity.NOTE: 36}


def render(report: Report, verbose: bool = False, colour: bool = False, width: int = 0) -> str:
    """With a `width`, lines are wrapped between words."""
    lines = [row for text in processes.endings(report) for row in (*_wrapped(text, width), "")]
    shown = [finding for finding in report.findings if verbose or _is_always_shown(finding)]
    for finding in shown:
        message = finding.message if verbose else summary.shortened(finding.message)
        label = f"{finding.severity}[{finding.rule}]"
        first, *rest = _wrapped(f"{label}: {message}", width)
        if colour:
            first = first.replace(label, f"\x1b[1;{_COLOURS[finding.severity]}m{label}\x1b[0m", 1)
        lines += [first, *rest]
        for detail in (*summary.details(finding, verbose), *_whose(finding, report, verbose)):
            lines += _wrapped(f"  {detail}", width)
        lines.append("")
    has_table = verbose or (bool(shown) and len(report.copies) <= limits.SHOWN_COPIES)
    if report.copies and has_table:
        lines += [*map(line, _table(report)), ""]
    lines += map(line, processes.listing(report, verbose))
    lines += map(
        line,
        [
            *summary.judged_on(report),
            *summary.fetched(report),
            *matrix.as_lines(report),
            *summary.without_elf(report),
        ],
    )
    hidden = (f for f in report.findings if not verbose and not _is_always_shown(f))
    counted = matrix.not_for_linux(report)
    hidden = (f for f in hidden if counted.isdisjoint(f.inputs))
    lines += (row for text in summary.not_checked(hidden) for row in _wrapped(text, width))
    if verbose and any(item.elf_files for item in report.checked):
        lines += _wrapped(summary.not_modelled(report), width)
    if report.findings or any(item.elf_files for item in report.checked):
        hint = " Use --verbose to see notes." if len(shown) < len(report.findings) else ""
        lines += _wrapped(summary.checked(report) + hint, width)
    if report.copies and not has_table:
        holders: dict[str, dict[str, None]] = {}
        for copy in report.copies:
            holders.setdefault(f"{copy.library} {copy.version or '?'}", {})[copy.file] = None
        copies = (f"{library} in {some(list(files))}" for library, files in holders.items())
        lines += _wrapped(summary.shortened(f"Copies: {'; '.join(copies)}."), width)
    return "\n".join(lines) + "\n"


def _is_always_shown(finding: Finding) -> bool:
    return finding.severity is not Severity.NOTE or finding._background.is_always_shown


def _wrapped(text: str, width: int) -> list[str]:
    if not width:
        return [line(text)]
    parts = textwrap.wrap(
        line(text),
        width,
        subsequent_indent="      ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return list(map(line, parts))


def _whose(finding: Finding, report: Report, verbose: bool) -> list[str]:
    names, wheels = finding._background.releases, matrix.affected(finding, report)
    if len(report.checked) > 1 and (verbose or not (names or wheels)):
        names = finding.inputs
    return [f"in: {', '.join(names)}", *wheels] if names else wheels


def _table(report: Report) -> Iterator[str]:
    rows = [
        (
            c.library,
            c.version or "?",
            f"{c.exported:,}",
            megabytes(c.file_size),
            summary.shortened(c.file),
        )
        for c in report.copies
    ]
    rows = [("copy", "version", "exported", "size", "file"), *dict.fromkeys(rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>><", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()
