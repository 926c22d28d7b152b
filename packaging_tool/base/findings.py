"""The results of an audit, as plain data."""

import enum
from dataclasses import dataclass, field

from .evidence import Blame, Confirmation, Doubt, Origin
from .file_names import stable_name


class Severity(enum.StrEnum):
    """How bad a finding is."""

    NOTE = "note"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


@dataclass(frozen=True, kw_only=True)
class Copy:
    """One file's own copy of a library."""

    library: str
    version: str | None
    file: str
    exported: int
    file_size: int
    input: str


@dataclass(frozen=True, kw_only=True)
class Binding:
    """A reference in `source` that the loader binds to `target`."""

    source: str
    symbol: str
    target: str


@dataclass(frozen=True, kw_only=True)
class Background:
    """What the reports know of a finding, beyond its public fields."""

    subject: str = ""
    culprits: tuple[str, ...] = ()
    not_checked: str = ""
    modes: dict[str, str] = field(default_factory=dict)  # how each file was loaded
    releases: tuple[str, ...] = ()  # the distributions involved, with their versions
    sites: tuple[str, ...] = ()  # lines to point at, best first
    also: tuple[str, ...] = ()  # the headlines of the findings that were merged into it
    works_below: dict[str, str] = field(default_factory=dict)  # versions, by distribution
    page: str = ""  # that explains its rule, in Markdown
    is_always_shown: bool = False
    explains_the_end: Blame = Blame.NONE  # of a recorded process


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One problem, with its evidence and what to do about it."""

    rule: str
    severity: Severity
    message: str
    fix: str
    files: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    load_order: tuple[str, ...] = ()
    library: str = ""
    evidence: dict[str, str] = field(default_factory=dict)  # a line for each file
    bindings: tuple[Binding, ...] = ()  # examples, one for each pair of files
    inputs: tuple[str, ...] = ()
    confirmation: Confirmation | None = None
    safe_order: tuple[str, ...] = ()  # the same steps, in an order that the model finds to work
    origins: tuple[Origin, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    system: str = ""  # the one that it was found on, if the user has named any
    _background: Background = field(default_factory=Background, repr=False, compare=False)

    @property
    def identity(self) -> tuple[str, str, tuple[str, ...]]:
        """The rule, its subject and the culprits, which rebuilds and new versions keep."""
        culprits = sorted(set(map(stable_name, self._background.culprits)))
        return self.rule, stable_name(self._background.subject), tuple(culprits)


@dataclass(frozen=True, kw_only=True)
class Checked:
    """One wheel or folder, or the loose files."""

    input: str
    elf_files: int
    python_files: int = 0


@dataclass(frozen=True, kw_only=True)
class JudgedOn:
    """A system: what a tag promises, this machine, or a root or an image."""

    name: str
    description: str = ""
    is_named: bool = False  # by the user


@dataclass(frozen=True, kw_only=True)
class RecordedProcess:
    """One program that ran under `packaging-tool run`."""

    pid: int
    program: str
    files: int  # how many it loaded
    status: int | None = None  # known only of the command itself; negative for a signal
    initialising: str = ""  # the file in whose start-up code it ended
    is_explained: bool = False  # whether a finding can be why it failed
    is_certain: bool = False  # whether that finding predicts this very failure


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of an audit."""

    findings: tuple[Finding, ...]  # worst first
    copies: tuple[Copy, ...]
    checked: tuple[Checked, ...]
    suppressed: int = 0  # by an ignore or the baseline
    processes: tuple[RecordedProcess, ...] = ()
    packages: tuple[str, ...] = ()  # what was fetched by name, as `name==version`
    compared_with: tuple[str, ...] = ()  # the last release, likewise
    systems: tuple[JudgedOn, ...] = ()

    def fails(self, at: Severity = Severity.ERROR) -> bool:
        return any(finding.severity.rank >= at.rank for finding in self.findings)
