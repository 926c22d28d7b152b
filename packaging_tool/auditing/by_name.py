"""The part of an audit that uses the network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging_tool.analysis.problem import Problem
from packaging_tool.base import limits
from packaging_tool.base.findings import Severity
from packaging_tool.inputs.model import Input, Role
from packaging_tool.inputs.packages.choosing import stated_target
from packaging_tool.inputs.packages.fetcher import Fetcher, Wanted, holder_of
from packaging_tool.inputs.packages.gathering import Gatherer, Published
from packaging_tool.inputs.packages.index import Index
from packaging_tool.inputs.packages.uv import RefusedError

from .grading import grade
from .request import Request

Judge = Callable[[list[Input]], list[Problem]]


class ByName:
    """Fetches what a request names, for the inputs that were given by path."""

    def __init__(self, request: Request, scratch: Path, given: Sequence[Input]) -> None:
        self._request, self._given = request, list(given)
        self._index = request.index or Index()
        wanted = Wanted(
            packages=request.packages,
            files=request.requirements,
            extras=request.extras,
            groups=request.groups,
            neighbours=request.with_packages,
            with_dependencies=request.with_dependencies,
        )
        whole = bool(request.require)
        self._fetcher = Fetcher(wanted, self._index, scratch, request.progress, whole)
        self._stated = stated_target(self._index)
        self._gatherer = Gatherer(self._fetcher, self._stated, given)
        self._fetched: list[Input] = []

    def installations(self) -> list[Input]:
        self._fetched, gaps = self._gatherer.installations()
        return [*self._fetched, holder_of(gaps)] if gaps else self._fetched

    def last_releases(self, inputs: Sequence[Input]) -> list[Published]:
        return [
            self._gatherer.last_release(text, inputs) for text in self._request.against_packages
        ]

    def with_the_range_to_declare(self, problems: list[Problem], judge: Judge) -> list[Problem]:
        """At a stated end of a range, an error's advice is the nearest version that works."""
        if not self._index.resolution:
            return problems
        advice: dict[tuple[str, str], str] = {}
        advised = []
        for problem in problems:
            for wheel, dependency in self._parties(problem):
                key = wheel.distribution, dependency.distribution
                if key not in advice:
                    advice[key] = self._nearest_that_works(wheel, dependency, problem, judge)
                problem = replace(problem, fix=advice[key] or problem.fix)
            advised.append(problem)
        return advised

    def _parties(self, problem: Problem) -> list[tuple[Input, Input]]:
        """The given wheel and the dependency of it that an error lies between."""
        if grade(problem) is not Severity.ERROR:
            return []
        return [
            (wheel, dependency)
            for wheel in self._given
            if wheel.role is Role.MAIN and wheel.label in problem.inputs
            for dependency in self._fetched
            if dependency.label in problem.inputs and _requires(wheel, dependency)
        ]

    def _nearest_that_works(
        self, wheel: Input, dependency: Input, problem: Problem, judge: Judge
    ) -> str:
        name, failing = dependency.distribution, dependency.version
        goes_up = self._index.resolution == "lowest-direct"
        if not goes_up:
            failing = problem.works_below.get(name, failing)
        gatherer = Gatherer(self._fetcher, self._stated, [wheel])
        for _ in range(limits.RESOLVE_TRIES):
            bound = f"{name}{'>' if goes_up else '<'}{failing.partition('+')[0]}"
            try:
                fetched = gatherer.installations([bound]).inputs
            except RefusedError as error:
                if not error.has_no_solution:
                    raise
                break
            other = next((item for item in fetched if item.distribution == name), None)
            if not other or other.version == failing:
                break
            errors = (each for each in judge([wheel, *fetched]) if grade(each) is Severity.ERROR)
            if not any(other.label in error.inputs for error in errors):
                declared = f"{name}>={other.version}" if goes_up else bound
                return f"declare `{declared}`: {wheel.distribution} loads with {other.version}"
            failing = other.version
        return ""


def _requires(wheel: Input, dependency: Input) -> bool:
    own = wheel.distributions.get(wheel.distribution)
    return bool(own and dependency.distribution in own.required_names)
