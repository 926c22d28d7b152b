"""Group the problems that the gate has left: one crash is one finding. No verdict changes here."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging_tool.analysis.problem import Problem, Repair
from packaging_tool.base import limits
from packaging_tool.base.file_names import stable_name
from packaging_tool.base.findings import Severity
from packaging_tool.inputs.model import Binary
from packaging_tool.model.python.events import Reason
from packaging_tool.rules import RULES

_CONFIRMATIONS = ("confirmed", "not-reproduced")  # those that tell something, the best first


class Group(NamedTuple):
    """Problems that are shown as one finding."""

    severity: Severity
    causes: list[list[Problem]]  # in each, the problem that tells it best is first

    @property
    def leader(self) -> Problem:
        return self.causes[0][0]

    @property
    def problems(self) -> list[Problem]:
        return [problem for cause in self.causes for problem in cause]


def grouped(problems: Sequence[Problem], severity_of: Callable[[Problem], Severity]) -> list[Group]:
    """Worst first, but after whatever explains how a recorded process ended."""
    groups: dict[Hashable, Group] = {}
    for severity, cause in sorted(_by_cause(problems, severity_of), key=_order):
        meeting = _meeting(cause) if severity is not Severity.NOTE else ()
        inputs = frozenset(label for problem in cause for label in problem.inputs)
        key = (meeting, severity, inputs, cause[0].system) if meeting else len(groups)
        groups.setdefault(key, Group(severity, [])).causes.append(cause)
    return list(groups.values())


def _by_cause(
    problems: Sequence[Problem], severity_of: Callable[[Problem], Severity]
) -> Iterator[tuple[Severity, list[Problem]]]:
    """A milder form of a cause is left out where a worse one names the same packages."""
    members = {(p.rule, p.crowd, severity_of(p), _stable(p.cause)) for p in problems if p.crowd}
    crowds = Counter(member[:3] for member in members)
    causes: dict[Hashable, dict[Severity, list[Problem]]] = {}
    for problem in problems:
        severity = severity_of(problem)
        crowd = problem.rule, problem.crowd, severity
        is_crowded = crowds[crowd] > limits.SHOWN_EXPORTERS
        key = problem.system, (crowd if is_crowded else (problem.rule, _stable(problem.cause)))
        causes.setdefault(key, {}).setdefault(severity, []).append(problem)

    for by_severity in causes.values():
        told: set[str] = set()
        for severity in reversed(Severity):
            alike = by_severity.get(severity, [])
            if untold := [p for p in alike if not told or not told.issuperset(_parties(p))]:
                yield severity, sorted(untold, key=_clearness)
                told.update(party for problem in untold for party in _parties(problem))


def _stable(cause: Hashable) -> Hashable:
    """The cause with its files by name, so that the builds of one release share it."""
    if isinstance(cause, Binary):
        return cause.distribution, stable_name(cause.location)
    if isinstance(cause, tuple):
        return tuple(map(_stable, cause))
    if isinstance(cause, frozenset):
        return frozenset(map(_stable, cause))
    return cause


def _parties(problem: Problem) -> Iterable[str]:
    return (*problem.inputs, *problem.distributions)


def _clearness(problem: Problem) -> tuple[object, ...]:
    """Sorts first what was seen, and then the surest and shortest way to it."""
    confirmation = problem.observed.confirmation
    status = confirmation.status if confirmation else ""
    seen = _CONFIRMATIONS.index(status) if status in _CONFIRMATIONS else len(_CONFIRMATIONS)
    return -problem.observed.blame, seen, problem.scenario.rank if problem.scenario else ()


def _order(graded: tuple[Severity, list[Problem]]) -> tuple[int, int, int]:
    severity, (leader, *_) = graded
    return -leader.observed.blame, -severity.rank, RULES.index(leader.rule)


def _meeting(cause: list[Problem]) -> tuple[str, ...]:
    """What a cause has in common with others that one change would end too."""
    leader = cause[0]
    if not leader.scenario or leader.rule.repair is not Repair.HIDE_SYMBOLS:
        return ()
    if not leader.through_symbols:
        return ()
    uncertainty = leader.scenario.uncertainty
    if uncertainty and uncertainty.reason is not Reason.NO_LOADER:
        return ("uncertain", uncertainty.site)
    builds = {file.release or file.distribution for problem in cause for file in problem.files}
    return tuple(sorted(builds) if len(builds) > 1 else map(str, leader.steps))
