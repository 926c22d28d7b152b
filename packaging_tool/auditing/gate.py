"""Which single problems the user has accepted: by an ignore, a baseline or the last release."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging_tool.analysis.problem import Problem
from packaging_tool.base.findings import Severity
from packaging_tool.base.wording import demangled
from packaging_tool.inputs.model import Binary
from packaging_tool.rules import stale_baseline, unused_ignore

from .baseline import Baseline, read_baseline
from .grading import grade
from .releases import LastRelease
from .settings import Ignore, Settings


class Sifted(NamedTuple):
    """What a gate makes of some problems."""

    left: list[Problem]
    accepted: list[Problem]


@dataclass(frozen=True)
class Gate:
    """The user's settings, and the problems that are known already."""

    settings: Settings = field(default_factory=Settings)
    baseline: Baseline = field(default_factory=Baseline)
    last_release: LastRelease | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Gate":
        return cls(settings, read_baseline(settings.baseline) if settings.baseline else Baseline())

    def severity(self, problem: Problem) -> Severity:
        return self.settings.severities.get(problem.rule.name) or grade(problem)

    def sift(self, problems: Iterable[Problem]) -> Sifted:
        """What is left includes a note for each ignore and baseline entry that matched nothing."""
        distinct = _without_restatements(list(problems))
        used: set[Ignore] = set()
        new = distinct
        if self.last_release:
            new = _uncovered(distinct, self.last_release.covers)
        new = self._not_ignored(new, used)
        left = _uncovered(new, self.baseline.matcher(new, self.severity))

        notes = [
            unused_ignore.unused(ignore.rule, ignore.reason, (*ignore.files, *ignore.names))
            for ignore in self.settings.ignores
            if ignore not in used
        ]
        notes += (
            stale_baseline.stale(entry.rule, sorted(entry.files))
            for entry in self.baseline.stale(new)
        )
        kept = set(left)
        accepted = [problem for problem in distinct if problem not in kept]
        return Sifted([*left, *self._not_ignored(notes, used)], accepted)

    def accepting(self, problems: Iterable[Problem]) -> "Gate":
        """The gate with a baseline of all the problems that it would leave without one."""
        left = replace(self, baseline=Baseline()).sift(problems).left
        found = [problem for problem in left if problem.rule is not unused_ignore.RULE]
        return replace(self, baseline=Baseline.of(found, self.severity))

    def _not_ignored(self, problems: Iterable[Problem], used: set[Ignore]) -> list[Problem]:
        def is_ignored(problem: Problem, names: Sequence[str]) -> bool:
            ignores = self.settings.ignores
            matching = [ignore for ignore in ignores if _covers(ignore, problem, names)]
            used.update(matching)
            return bool(matching)

        return _uncovered(problems, is_ignored)


def _uncovered(
    problems: Iterable[Problem], covers: Callable[[Problem, Sequence[str]], bool]
) -> list[Problem]:
    """The problems that are not covered. One whose names count one by one keeps the rest."""
    left = []
    for problem in problems:
        if not problem.narrowed:
            if not covers(problem, problem.names):
                left.append(problem)
            continue
        names = [name for name in problem.names if not covers(problem, [name])]
        if len(names) == len(problem.names):
            left.append(problem)
        elif names:
            rest = problem.narrowed(names)
            left.append(
                replace(
                    rest,
                    inputs=problem.inputs,
                    context=problem.context,
                    observed=problem.observed,
                    system=problem.system,
                )
            )
    return left


def _covers(ignore: Ignore, problem: Problem, names: Sequence[str]) -> bool:
    def any_match(patterns: tuple[str, ...], texts: Iterable[str]) -> bool:
        return not patterns or any(fnmatchcase(text, glob) for text in texts for glob in patterns)

    return (
        ignore.rule == problem.rule.name
        and any_match(ignore.files, (file.name for file in problem.files))
        and any_match(ignore.names, (form for name in names for form in (name, demangled(name))))
    )


def _without_restatements(problems: list[Problem]) -> list[Problem]:
    """Leaves out the milder signs of a problem in its own files. To accept it accepts those."""
    causes: dict[Hashable, tuple[Problem, set[Binary]]] = {}
    for problem in problems:
        if problem.rule.supersedes and grade(problem) is not Severity.NOTE:
            key = problem.rule, problem.cause, problem.distributions, grade(problem)
            causes.setdefault(key, (problem, set()))[1].update(problem.files)
    by_files: dict[Binary, list[tuple[Problem, set[Binary]]]] = {}
    for leader, its_files in causes.values():
        for file in its_files:
            by_files.setdefault(file, []).append((leader, its_files))

    def is_restated(problem: Problem) -> bool:
        candidates = min((by_files.get(file, []) for file in problem.files), key=len, default=[])
        return any(
            its_files.issuperset(problem.files)
            and problem.rule in leader.rule.supersedes
            and problem.library is leader.library
            and grade(problem).rank <= grade(leader).rank
            for leader, its_files in candidates
        )

    return [problem for problem in problems if not is_restated(problem)]
