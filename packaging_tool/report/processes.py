"""What `run` recorded, and how it ended."""

import signal
from collections import Counter

from packaging_tool.base import limits
from packaging_tool.base.findings import RecordedProcess, Report, Severity
from packaging_tool.base.wording import count


def endings(report: Report) -> list[str]:
    """A line for each process that is known to have failed. A wrapper only passes that on."""
    failed = [
        process for process in report.processes if process.initialising or process.is_explained
    ]
    failed = failed or [process for process in report.processes if process.status]
    failed.sort(key=lambda process: (not process.is_certain, not process.is_explained))
    return [
        _ending(process, _cause(process, report, is_first=process is failed[0]))
        for process in failed[: limits.SHOWN_PROGRAMS]
    ]


def _ending(process: RecordedProcess, cause: str) -> str:
    status = process.status or 0
    if status < 0:
        how = f"was killed by {_signal_name(-status)}"
    elif status:
        how = f"exited with status {status}"
    else:
        how = (
            "ended"
            if process.initialising
            else "failed"
            if process.is_certain
            else "may have failed"
        )
    when = f" while the initialisers of {process.initialising} ran" if process.initialising else ""
    return f"{process.program} (process {process.pid}) {how}{when}. {cause}"


def _cause(process: RecordedProcess, report: Report, is_first: bool) -> str:
    # An ignore or the baseline may have taken the finding away.
    if process.is_explained and any(
        finding._background.explains_the_end for finding in report.findings
    ):
        verb = "explains" if process.is_certain else "may explain"
        return f"{'The first finding' if is_first else 'A finding below'} {verb} it."
    if process.is_explained:
        return "A suppressed finding may explain it."
    if any(finding.severity is not Severity.NOTE for finding in report.findings):
        return "No finding is known to explain it."
    return "No symbol clash explains it."


def _signal_name(number: int) -> str:
    names = {known.value: known.name for known in signal.Signals}
    return names.get(number, f"signal {number}")


def listing(report: Report, everything: bool) -> list[str]:
    if not report.processes:
        return []
    if everything:
        rows = [
            f"{process.program} (process {process.pid}): {count(process.files, 'file')}"
            for process in report.processes
        ]
        return [f"Recorded {count(len(rows), 'process')}:", *(f"  {row}" for row in rows)]
    programs = Counter(process.program for process in report.processes)
    names = [name if times == 1 else f"{name} ({times} times)" for name, times in programs.items()]
    if len(names) > limits.SHOWN_PROGRAMS:
        names[limits.SHOWN_PROGRAMS :] = [f"and {len(names) - limits.SHOWN_PROGRAMS:,} more"]
    return [f"Recorded {count(len(report.processes), 'process')}: {', '.join(names)}."]
