"""The results of an audit, as plain data."""

import enum
import re
from dataclasses import dataclass, field

_VOLATILE = re.compile(
    r"(-[0-9a-f]{8})+(?=\.)"  # auditwheel's hashes
    r"|\.(cpython-|abi3|pypy|graalpy)[^./]*(?=\.so$)"
    r"|(?<=\.so)(\.\w+)+$"
    r"|[-.]r?\d+(\.\d+)+(\.dev)?(?=\.so)"
)
_ABOUT_A_NAME = ("missing-registration", "missing-dependency", "unused-ignore")


class Severity(enum.StrEnum):
    NOTE = "note"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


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
class Confirmation:
    """What happened when a finding's load order was really run."""

    status: str  # "confirmed", "not-reproduced" or "not-runnable"
    detail: str


@dataclass(frozen=True, kw_only=True)
class Finding:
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

    @property
    def identity(self) -> tuple[str, str, tuple[str, ...]]:
        """The rule, its subject and the files: the same across rebuilds, versions and Pythons."""
        subject = " ".join(self.names) if self.rule in _ABOUT_A_NAME else self.library
        files = sorted({_VOLATILE.sub("", file) for file in self.files})
        return self.rule, _VOLATILE.sub("", subject), tuple(files)


@dataclass(frozen=True, kw_only=True)
class Checked:
    """One wheel or folder, or the loose files."""

    input: str
    elf_files: int


@dataclass(frozen=True, kw_only=True)
class Report:
    findings: tuple[Finding, ...]  # worst first
    copies: tuple[Copy, ...]
    checked: tuple[Checked, ...]
    suppressed: int = 0  # by an ignore or the baseline

    def fails(self, at: Severity = Severity.ERROR) -> bool:
        return any(finding.severity.rank >= at.rank for finding in self.findings)
