"""What `choose-host`, `fix` and `build` come to, as plain data for `report/` to show."""

from dataclasses import dataclass, field
from pathlib import Path

from .findings import Finding, Report, Severity

_SUSPICIOUS_STREAK = 3  # the first build, and two more that should have had nothing to do


@dataclass
class Candidate:
    """A shared object, judged as the host of a registration."""

    file: str
    reasons: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)  # one for each thing that rules it out
    cost: tuple[int, ...] = ()

    @property
    def eligible(self) -> bool:
        return not self.remedies

    def rule_out(self, reason: str, remedy: str) -> None:
        self.reasons.insert(len(self.remedies), reason)
        self.remedies.append(remedy)


@dataclass(frozen=True)
class Choice:
    """All candidates for one registration."""

    candidates: list[Candidate]  # best first
    line: str = ""  # of the build's own language, that links the registration into the host

    @property
    def host(self) -> str | None:
        return next((one.file for one in self.candidates if one.eligible), None)


@dataclass(frozen=True)
class Change:
    """What a repair does to one file."""

    file: str
    wheel: str
    hidden: int = 0
    protected: int = 0
    new_name: str = ""


@dataclass
class Fixed:
    """What `fix` planned and wrote."""

    changes: list[Change] = field(default_factory=list)
    unrepaired: list[Finding] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # why a library cannot be renamed
    written: list[Path] = field(default_factory=list)
    report: Report | None = None  # of the repaired wheels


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
    report: Report | None = None  # None if a registration found no host
    statistics: dict[str, TargetStatistics] = field(default_factory=dict)

    def fails(self, fail_on: str) -> bool:
        return not self.report or (fail_on != "never" and self.report.fails(Severity(fail_on)))
