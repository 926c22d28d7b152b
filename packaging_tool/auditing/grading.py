"""How bad a problem is. `docs/reference/rules.md` shows the same tables to users."""

from typing import NamedTuple

from packaging_tool.analysis.problem import Harm, Problem, Reach, Seen
from packaging_tool.base.findings import Severity

ERROR, WARNING, NOTE = Severity.ERROR, Severity.WARNING, Severity.NOTE


class _Grades(NamedTuple):
    """A problem's severity, by its doubts."""

    sure: Severity
    in_doubt: Severity
    remote: Severity = NOTE


_PREDICTED = {
    Harm.STOPS: _Grades(sure=ERROR, in_doubt=WARNING),
    Harm.MIXES_BUILDS: _Grades(sure=ERROR, in_doubt=WARNING),
    Harm.MISMATCHES: _Grades(sure=ERROR, in_doubt=WARNING, remote=WARNING),
    Harm.RISKY: _Grades(sure=WARNING, in_doubt=WARNING),
    Harm.FRAGILE: _Grades(sure=WARNING, in_doubt=NOTE),
    Harm.HARMLESS: _Grades(sure=NOTE, in_doubt=NOTE),
}
_WORKS_WITHOUT = (Reach.OPTIONAL, Reach.CAUGHT)
# The mildest and the worst severity that each observation allows.
_OBSERVED = {
    Seen.NOTHING: (NOTE, ERROR),
    Seen.FAILED: (ERROR, ERROR),
    Seen.RAN_CLEANLY: (NOTE, WARNING),
    Seen.GOT_PAST: (WARNING, WARNING),
    Seen.PROBED: (NOTE, NOTE),
}


def grade(problem: Problem) -> Severity:
    mildest, worst = _OBSERVED[problem.observed.seen]
    return sorted((mildest, _predicted(problem), worst), key=lambda severity: severity.rank)[1]


def _predicted(problem: Problem) -> Severity:
    grades = _PREDICTED[problem.harm]
    if problem.reach in _WORKS_WITHOUT or any(doubt.is_remote for doubt in problem.doubts):
        return grades.remote
    return grades.in_doubt if problem.doubts else grades.sure
