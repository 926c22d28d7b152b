"""What `run` recorded, and how it ended."""

import signal
from collections import Counter

from packaging_tool.base import limits
from packaging_tool.base.findings import RecordedProcess, Report
from packaging_tool.base.wording import count


def endings(report: Report) -> list[str]:
    """A line for each process that is known to have failed."""
    failed = [process for process in report.processes if process.initialising or process.status]
    return [_ending(process) for process in failed[: limits.SHOWN_PROGRAMS]]


def _ending(process: RecordedProcess) -> str:
    status = process.status or 0
    if status < 0:
        how = f"was killed by {_signal_name(-status)}"
    else:
        how = f"exited with status {status}" if status else "ended"
    when = f" while the initialisers of {process.initialising} ran" if process.initialising else ""
    cause = "No symbol clash explains it."
    if process.is_explained:
        cause = f"The first finding {'explains' if process.initialising else 'can explain'} it."
    return f"{process.program} (process {process.pid}) {how}{when}. {cause}"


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
