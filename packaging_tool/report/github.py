"""GitHub Actions annotations. A step shows only ten of each level, so the worst come first."""

from packaging_tool.base.findings import Report, Severity

from . import matrix, processes, summary
from .checkout import line_of
from .escaping import line, printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(report: Report) -> str:
    lines = []
    for finding in report.findings:
        text = [
            summary.shortened(finding.message),
            *summary.details(finding),
            f"in: {', '.join(finding.inputs)}",
        ]
        message = "%0A".join(printable(part).replace("%", "%25") for part in text)
        place = line_of(finding)
        where = f"file={_property(place.path)},line={place.number}," if place else ""
        lines.append(f"::{_COMMANDS[finding.severity]} {where}title={finding.rule}::{message}")
    lines += map(line, [*processes.endings(report), *processes.listing(report, everything=False)])
    lines += map(
        line,
        [
            *summary.judged_on(report),
            *summary.fetched(report),
            *matrix.as_lines(report),
            *summary.without_elf(report),
            summary.checked(report),
        ],
    )
    return "\n".join(lines) + "\n"


def _property(text: str) -> str:
    return printable(text).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
