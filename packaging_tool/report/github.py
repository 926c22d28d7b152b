"""GitHub Actions annotations. A step shows only ten of each level, so the worst come first."""

from ..findings import Report, Severity
from . import summary
from .escaping import line, printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(report: Report) -> str:
    lines = []
    for finding in report.findings:
        text = [finding.message, *summary.details(finding), f"in: {', '.join(finding.inputs)}"]
        message = "%0A".join(printable(part).replace("%", "%25") for part in text)
        lines.append(f"::{_COMMANDS[finding.severity]} title={finding.rule}::{message}")
    lines += map(line, [*summary.without_elf(report), summary.checked(report)])
    return "\n".join(lines) + "\n"
