"""Baselines: the problems that a team knows of, so that only new ones fail."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging_tool.analysis.problem import Problem
from packaging_tool.base.atomic import write_text
from packaging_tool.base.errors import ConfigError
from packaging_tool.base.file_names import stable_name
from packaging_tool.base.findings import Severity
from packaging_tool.base.tables import Table, read_text
from packaging_tool.inputs.model import Binary
from packaging_tool.rules import RULE_NAMES

VERSION = 2
_VERSIONS = (1, VERSION)

Rating = Callable[[Problem], Severity]


class Entry(NamedTuple):
    """Known problems of one rule and subject."""

    rule: str
    subject: str
    files: frozenset[str]
    severity: Severity
    names: frozenset[str] = frozenset()  # if each name counts; none stands for any


class Baseline:
    """A problem is known if an entry has all of its culprits, and it has not become worse."""

    def __init__(self, entries: Iterable[Entry] = (), version: int = VERSION) -> None:
        self.entries = list(entries)
        # An entry of version 1 is a whole finding. It has only the files of its worst problems,
        # and its subject is a guess at the library where that was not known.
        self._lists_findings = version == 1
        self._by_file: dict[tuple[str, str], list[Entry]] = {}
        for entry in self.entries:
            for file in ("", *entry.files):
                self._by_file.setdefault((entry.rule, file), []).append(entry)

    @classmethod
    def of(cls, problems: Iterable[Problem], severity_of: Rating) -> "Baseline":
        entries: dict[Hashable, Entry] = {}
        for problem in problems:
            files = _stable_names(problem.culprits)
            names = frozenset(problem.names if problem.narrowed else ())
            subject, severity = stable_name(problem.subject), severity_of(problem)
            entry = Entry(problem.rule.name, subject, files, severity, names)
            # Which pairs of a build's files meet may change once another of them is mended.
            place = problem.distributions if len(files) > 1 and not names else files
            key = entry.rule, subject, severity, place
            known = entries.get(key, entry)
            entries[key] = entry._replace(files=known.files | files, names=known.names | names)
        return cls(entries.values())

    def covers(self, problem: Problem, names: Sequence[str], severity: Severity) -> bool:
        culprits = _stable_names(problem.culprits)
        return any(
            entry.files >= culprits
            and severity.rank <= entry.severity.rank
            and (not entry.names or entry.names.issuperset(names))
            for entry in self._about(problem, min(culprits, default=""))
        )

    def matcher(
        self, problems: Sequence[Problem], severity_of: Rating
    ) -> Callable[[Problem, Sequence[str]], bool]:
        """Tells whether one of these problems is known, for some of its names."""
        findings: dict[Hashable, int] = {}
        if self._lists_findings:
            for problem in problems:
                if self.covers(problem, problem.names, severity := severity_of(problem)):
                    key = problem.rule, problem.cause
                    findings[key] = max(severity.rank, findings.get(key, 0))

        def is_known(problem: Problem, names: Sequence[str]) -> bool:
            severity = severity_of(problem)
            is_a_milder_part = severity.rank < findings.get((problem.rule, problem.cause), 0)
            return is_a_milder_part or self.covers(problem, names, severity)

        return is_known

    def stale(self, problems: Iterable[Problem]) -> list[Entry]:
        """The entries that none of the problems comes near."""
        if not self.entries:
            return []
        used = {
            entry
            for problem in problems
            for file in _stable_names(problem.files) or [""]
            for entry in self._about(problem, file)
        }
        return [entry for entry in self.entries if entry not in used]

    def _about(self, problem: Problem, file: str) -> list[Entry]:
        """The entries of the problem's rule and subject that have the file; for '', all of them."""
        subject = stable_name(problem.subject)
        is_a_guess = self._lists_findings and not problem.rule.is_about_a_name
        return [
            entry
            for entry in self._by_file.get((problem.rule.name, file), ())
            if entry.subject == subject or (is_a_guess and "" in (entry.subject, subject))
        ]


def _stable_names(files: Iterable[Binary]) -> frozenset[str]:
    return frozenset(stable_name(file.name) for file in files)


def write_baseline(path: Path, baseline: Baseline) -> None:
    rows = []
    for entry in baseline.entries:
        row = entry._asdict() | {"files": sorted(entry.files), "names": sorted(entry.names)}
        if not entry.names:
            del row["names"]
        rows.append(row)
    rows.sort(key=json.dumps)
    write_text(path, json.dumps({"version": VERSION, "findings": rows}, indent=2) + "\n")


def read_baseline(path: Path) -> Baseline:
    try:
        table = Table(json.loads(read_text(path)), path, "baseline", None)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: invalid JSON: {error}") from error
    if "version" not in table.data:
        raise table.error("version", "is missing")
    if (version := table.data["version"]) not in _VERSIONS:
        raise table.error("version", f"is {version!r}; this release reads up to {VERSION}")
    if "findings" not in table.data:
        raise table.error("findings", "is missing")
    return Baseline(map(_entry, table.tables("findings", Entry._fields)), version)


def _entry(table: Table) -> Entry:
    table.required("severity")
    return Entry(
        rule=table.choice("rule", RULE_NAMES, "rule") or table.required("rule"),
        subject=table.get("subject", ""),
        files=frozenset(table.strings("files")),
        severity=Severity(table.choice("severity", list(Severity), "severity")),
        names=frozenset(table.strings("names")),
    )
