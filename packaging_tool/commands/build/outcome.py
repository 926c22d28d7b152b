"""What a build decided, its statistics, and their text."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging_tool.base.findings import Report, Severity
from packaging_tool.commands.choose_host.outcome import Choice, choice_text
from packaging_tool.report import text
from packaging_tool.report.escaping import line

_SUSPICIOUS_STREAK = 3  # the first build, and two more that should have had nothing to do


@dataclass
class TargetStatistics:
    """One target's record over all builds."""

    built: int = 0
    up_to_date: int = 0
    total_seconds: float = 0.0
    last_seconds: float = 0.0
    streak: int = 0  # builds in a row that built it
    last_reason: str = ""

    @property
    def always_rebuilds(self) -> bool:
        return self.streak >= _SUSPICIOUS_STREAK


@dataclass
class Built:
    """What one build decided and found."""

    site: Path
    choices: dict[str, Choice] = field(default_factory=dict)
    duplicates: list[list[str]] = field(default_factory=list)
    moves: list[str] = field(default_factory=list)  # of LLVM's libraries into their holder
    is_linked: bool = True  # False if a registration found no host
    is_unchanged: bool = False  # since a build whose audit had no error and no warning
    report: Report | None = None
    statistics: dict[str, TargetStatistics] = field(default_factory=dict)

    def fails(self, fail_on: str) -> bool:
        if not self.is_linked:
            return True
        return bool(self.report and fail_on != "never" and self.report.fails(Severity(fail_on)))


def outcome_text(outcome: Built, colour: bool = False) -> str:
    if outcome.is_unchanged:
        return f"Nothing to do: {line(os.path.relpath(outcome.site))} is up to date.\n"
    parts = [f"{name}: {choice_text(choice)}" for name, choice in outcome.choices.items()]
    parts += [
        "".join(f"{line(row)}\n" for row in rows)
        for rows in (outcome.moves, *outcome.duplicates)
        if rows
    ]
    parts += [text.render(outcome.report, colour=colour)] if outcome.report else []
    return "\n".join(parts)


def statistics_text(statistics: Mapping[str, TargetStatistics]) -> str:
    width = max(map(len, ["target", *statistics]))
    lines = ["", f"{'target':{width}}  built  up to date     total      last"]
    for name, record in sorted(statistics.items(), key=lambda item: -item[1].total_seconds):
        times = f"{record.total_seconds:6.1f} s  {record.last_seconds:6.1f} s"
        lines.append(f"{name:{width}}  {record.built:5}  {record.up_to_date:10}  {times}")
    lines += [
        f"warning: {name} was rebuilt in each of the last {record.streak} builds: "
        f"{record.last_reason}"
        for name, record in statistics.items()
        if record.always_rebuilds
    ]
    return "".join(f"{line(row)}\n" for row in lines)
